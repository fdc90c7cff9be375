cargo fmt --check
cargo clippy --locked --all-targets --all-features -- -D warnings
pip_install ruff mypy duckdb polars playwright types-openpyxl openlineage-python
ruff check .
ruff format --check .
mypy --strict --cache-dir target/mypy benches .ci/*.py src/verify/worker.py

[ -x target/ci-tools/bin/cargo-deny ] ||
    micromamba create --quiet --yes --prefix "$PWD/target/ci-tools" -c conda-forge cargo-deny actionlint
target/ci-tools/bin/cargo-deny --locked check licenses sources
target/ci-tools/bin/actionlint .github/workflows/*.yml
