apt_install libxml2-utils
# The DTD that exports name is not supplied, and is not needed.
find samples -iname '*.xml' -print0 | xargs -0 xmllint --noout --quiet --nonet --schema xsd/powermart.xsd
find ../shared/corpus/*+* -type f -print0 | xargs -0 xmllint --noout --quiet --nonet --schema xsd/powermart.xsd
for suite in corpus vectors golden; do
    python ../shared/tools/conformance "$OFFCENTER" "$suite"
done
python .ci/aggregates.py ../shared/reference/aggregates.jsonl
python benches/run.py jobs transformations shapes --rows 20000 --repeats 1
python benches/spill.py --rows 1000000
