# Runs a sample on a standalone master with two workers, into PostgreSQL through JDBC.
scratch=$(mktemp -d)
trap 'kill $(jobs -p); wait; rm -r "$scratch"' EXIT
free_port() { python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }
spark_class=$(python -c 'import pathlib, pyspark; print(pathlib.Path(pyspark.__file__).parent / "bin/spark-class")')
port=$(free_port)
master="spark://127.0.0.1:$port"
export SPARK_MASTER_OPTS=-Dspark.master.rest.enabled=false
"$spark_class" org.apache.spark.deploy.master.Master -h 127.0.0.1 -p "$port" --webui-port 0 2>"$scratch/master.log" &
for worker in 1 2; do
    "$spark_class" org.apache.spark.deploy.worker.Worker "$master" -h 127.0.0.1 -c 1 -m 1G --webui-port 0 \
        -d "$scratch/$worker" 2>/dev/null &
done
timeout 120 bash -c "until [ \"\$(grep -c 'Registering worker' '$scratch/master.log')\" = 2 ]; do sleep 1; done"

for engine in native spark; do
    cp -r samples/slowly-changing-dimension "$scratch/$engine"
done
common=(--now 2024-01-31T08:00:00 --create-tables)
"$OFFCENTER" run --root "$scratch/native" "${common[@]}"
timeout 300 "$OFFCENTER" run --root "$scratch/spark" "${common[@]}" --connection "DW=$POSTGRES_URL" \
    --engine spark --master "$master"
ls -d "$scratch"/1/app-* "$scratch"/2/app-*
"$OFFCENTER" compare "sqlite:$scratch/native/TgtFiles/warehouse.db" "$POSTGRES_URL" --table DIM_CUSTOMER
