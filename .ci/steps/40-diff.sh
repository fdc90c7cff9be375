apt_install chromium graphviz libxml2-utils
command -v npm >/dev/null || apt_install npm
pip_install playwright
python .ci/diff_page.py "$OFFCENTER"

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
for format in text json dot mermaid svg; do
    "$OFFCENTER" plan ../shared/corpus --format "$format" >"$scratch/plan.$format"
done
xmllint --noout --huge "$scratch/plan.svg"
nop -p "$scratch/plan.dot"
npm install --silent --no-audit --no-fund --prefix "$scratch" mermaid jsdom
cp .ci/mermaid.mjs "$scratch"
node "$scratch/mermaid.mjs" "$scratch/plan.mermaid"
"$OFFCENTER" lineage ../shared/corpus --format dot | nop -p
"$OFFCENTER" diff ../shared/corpus ../shared/corpus

# Thousands of small runs would wait for the disk.
TMPDIR=/dev/shm cargo test --locked --profile ci --test suite -- --ignored --nocapture mutation::
python benches/diff.py --repeats 3
