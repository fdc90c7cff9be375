"""Runs a command whose Spark jobs, one after another, share one JVM. Starting one costs more than most jobs."""

import importlib
import os
import subprocess
import sys


def main() -> int:
    drivers = os.pathsep.join(f"/usr/share/java/{name}.jar" for name in ("postgresql", "sqlite-jdbc"))
    settings = importlib.import_module("pyspark").SparkConf(loadDefaults=False)
    settings.set("spark.driver.extraClassPath", drivers)
    gateway = importlib.import_module("pyspark.java_gateway").launch_gateway(settings).gateway_parameters
    shared = {"PYSPARK_GATEWAY_PORT": str(gateway.port), "PYSPARK_GATEWAY_SECRET": gateway.auth_token}
    return subprocess.call(sys.argv[1:], env=os.environ | shared)


if __name__ == "__main__":
    sys.exit(main())
