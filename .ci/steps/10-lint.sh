cargo fmt --check
cargo clippy --locked --all-targets --all-features -- -D warnings
pip_install ruff mypy duckdb polars playwright types-openpyxl
ruff check .
ruff format --check .
mypy --strict --cache-dir target/mypy benches .ci/*.py
