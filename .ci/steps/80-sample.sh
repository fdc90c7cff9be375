# Every job of the corpus on made-up data, and lineage held against the engine.
python .ci/sweep.py ../shared/corpus
cargo test --locked --profile ci --test suite -- --ignored --nocapture lineage::
pip_install openlineage-python
"$OFFCENTER" lineage samples ../shared/corpus --format openlineage | python .ci/open_lineage.py
