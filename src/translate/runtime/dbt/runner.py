"""Runs each session of a workflow as the dbt models that have its tag."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dbt.cli.main import dbtRunner

from . import workflow

#: The macro `finish_session` logs a session's last values after this.
MARK = "powercenter values: "


def main(job: workflow.Workflow, home: Path, arguments: Sequence[str] | None) -> int:
    parser = workflow.options(f"Runs {job.name} with dbt.", home)
    parser.add_argument("--profiles-dir", type=Path, default=home)
    parser.add_argument("--target", help="one of the profile's outputs")
    parser.add_argument("--schemas", type=json.loads, help="each source's schema, as JSON")
    parser.add_argument("--quiet", action="store_true")
    given = parser.parse_args(arguments)
    common = ["--project-dir", str(home), "--profiles-dir", str(given.profiles_dir), "--no-send-anonymous-usage-stats"]
    common += (
        ["--target", given.target] * bool(given.target) + ["--log-level", "none"] * given.quiet + ["--no-write-json"]
    )
    # dbt writes each parameter's value into its log and its compiled SQL.
    private = tempfile.TemporaryDirectory()
    if any(re.search("PASS|PS?W|SECRET|TOKEN|SENHA|CREDENTIAL|KEY", name) for name, _ in given.param):
        common += ["--log-path", private.name, "--target-path", private.name]
    settings = {"driven": True, "parameters": dict(given.param)} | ({"schemas": given.schemas} if given.schemas else {})
    parsed = dbtRunner().invoke(["parse", *common, "--vars", json.dumps(settings)])
    if parsed.exception:
        raise parsed.exception

    def run(key: str, assigned: dict[str, str]) -> dict[str, str]:
        final: dict[str, str] = {}

        def listen(event: Any) -> None:
            if event.info.msg.startswith(MARK):
                final.update(json.loads(event.info.msg.removeprefix(MARK)))

        selection = ["--select", f"tag:{key}", "--vars", json.dumps(settings | {"assigned": assigned})]
        manifest: Any = parsed.result
        done: Any = dbtRunner(manifest, [listen]).invoke(["run", *common, *selection])
        if not done.success:
            raise RuntimeError(done.exception or "; ".join(it.message for it in done.result if it.status == "error"))
        return final

    with private:
        return workflow.execute(job, given, run)
