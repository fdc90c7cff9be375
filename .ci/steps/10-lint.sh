cargo fmt --check
cargo clippy --locked --all-targets --all-features -- -D warnings
pip_install ruff mypy duckdb polars playwright types-openpyxl openlineage-python
ruff check .
ruff format --check .
mypy --strict --cache-dir target/mypy benches .ci/*.py src/verify/worker.py
