# A seeded part of the translations, on real Spark and dbt. docs/translation.md has the commands for the whole.
apt_install openjdk-17-jre-headless libpostgresql-jdbc-java libxerial-sqlite-jdbc-java postgresql openssl
pip_install ruff mypy
# dbt pins packages that the other tools need in later versions.
python3 -m venv target/translate-venv
export PATH="$PWD/target/translate-venv/bin:$PATH"
pip_install 'pyspark[sql]' 'dbt-core<1.12' dbt-duckdb dbt-postgres
source tests/servers/postgres.sh
export OFFCENTER_PYTHON=python SPARK_LOCAL_IP=127.0.0.1 DO_NOT_TRACK=1
# These runs end before the optimizing compiler has paid for itself.
export JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

(
    python .ci/translated_vectors.py ../shared/reference/vectors.jsonl --engines duckdb postgres
    python .ci/translations.py --engine dbt --golden 2
    python .ci/translations.py --engine dbt --warehouse "$POSTGRES_URL" --only slowly
    "$OFFCENTER" verify ../shared/corpus --all --part 7/40 --engine dbt
    EVERY=60 cargo test --locked --profile ci --test suite -- --ignored --nocapture on_dbt --test-threads 1
) &
on_dbt=$!
python .ci/warm_spark.py bash -euo pipefail -c '
    python .ci/translated_vectors.py ../shared/reference/vectors.jsonl --engines spark --every 16
    python .ci/translations.py --engine spark --golden 1
    "$OFFCENTER" verify ../shared/corpus --all --part 7/40 --engine spark
    cargo test --locked --profile ci --test suite -- --ignored --nocapture awkward_data_on_spark'
bash -euo pipefail .ci/spark_cluster.sh
wait "$on_dbt"

# The runtime files are a package only inside a project.
scratch=$(mktemp -d)
for platform in spark dbt; do
    "$OFFCENTER" translate --root samples/slowly-changing-dimension --to "$platform" --out "$scratch/$platform"
    (cd "$scratch/$platform" && ruff check . && ruff format --check . &&
        mypy --strict --cache-dir ../mypy --python-executable "$(command -v python)" .)
done
rm -r "$scratch"
