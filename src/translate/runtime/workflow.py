"""Runs a workflow's tasks along their links, one at a time."""

from __future__ import annotations

import argparse
import fnmatch
import json
import re
import shlex
import smtplib
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from email.message import EmailMessage
from functools import partial
from pathlib import Path
from typing import Any

from . import functions as pc

#: A workflow's variables and its tasks', by their names in upper case.
Values = dict[str, Any]
Formula = Callable[[Values], Any]
#: Runs a session with the values that its workflow assigns, and gives those that it ends with.
Engine = Callable[[str, dict[str, str]], dict[str, str]]

_TYPES: dict[str, Callable[[Any], Any]] = {"string": str, "integer": pc.to_bigint, "double": float, "date": pc.date}
_DIRECTORIES = {"ROOT": "", "SOURCEFILE": "SrcFiles", "LOOKUPFILE": "LkpFiles", "TARGETFILE": "TgtFiles"}
_DIRECTORIES |= {"BADFILE": "BadFiles", "SESSIONLOG": "SessLogs", "WORKFLOWLOG": "WorkflowLogs"}


def pair(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name.strip().upper(), value


def options(description: str, home: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--root", type=Path, default=home, help="holds SrcFiles, TgtFiles and the saved state")
    parser.add_argument("--state", type=Path, help="the saved state, if not powercenter_state.json in the root")
    parser.add_argument("--param", type=pair, action="append", default=[], metavar="$$NAME=VALUE")
    parser.add_argument("--now", type=pc.date, help="fixes the clock")
    parser.add_argument("--smtp", metavar="HOST:PORT", help="sends emails, which otherwise go to the root's Outbox")
    commands = parser.add_mutually_exclusive_group()
    commands.add_argument("--allow-commands", action="store_true", help="runs the export's shell commands")
    commands.add_argument("--skip-commands", action="store_true", help="treats them as done")
    return parser


class State:
    """What outlives a run, by name."""

    def __init__(self, given: argparse.Namespace) -> None:
        self.path = given.state or Path(given.root) / "powercenter_state.json"

    def read(self) -> dict[str, str]:
        return dict(json.loads(self.path.read_text("utf-8"))) if self.path.exists() else {}

    def save(self, values: Mapping[str, str]) -> None:
        if values:
            draft = self.path.with_suffix(".new")
            draft.write_text(json.dumps(self.read() | dict(values), indent=2), "utf-8")
            draft.replace(self.path)


class Run:
    def __init__(self, given: argparse.Namespace, engine: Engine) -> None:
        self.given, self.engine, self.root = given, engine, Path(given.root).resolve()
        self.state, self.started, self.failed, self.stopped = State(given), pc.clock(), False, False
        self.id = str(int(self.state.read().get("runs", 0)) + 1)


def matches(directory: Path, pattern: str) -> list[Path]:
    found = sorted(it for it in directory.iterdir() if it.is_file() and not it.name.startswith("."))
    exact = [it for it in found if fnmatch.fnmatchcase(it.name, pattern)]
    return exact or [it for it in found if fnmatch.fnmatchcase(it.name.lower(), pattern.lower())]


@dataclass
class Variable:
    type: str
    start: str | None
    #: Where it is saved between runs, if it is persistent.
    saved: str = ""


@dataclass
class Task:
    name: str
    _: KW_ONLY
    enabled: bool = True
    needs_all_links: bool = True
    fails_parent: bool = False
    must_run: bool = False

    def run(self, scope: Scope) -> None:
        """Raises an error if the task fails. This one is Start."""

    def commands(self) -> list[str]:
        return []


@dataclass
class Link:
    source: str
    target: str
    condition: Formula = lambda _: True


@dataclass
class Workflow:
    name: str
    variables: dict[str, Variable]
    tasks: list[Task]
    links: list[Link]
    #: What its commands and emails may refer to besides its variables.
    parameters: dict[str, str] = field(default_factory=dict)


class Scope:
    """One workflow or worklet while it runs."""

    def __init__(self, run: Run, workflow: Workflow) -> None:
        self.run, self.workflow, self.failed, self.stopped = run, workflow, False, False
        self.values: Values = {"WORKFLOWSTARTTIME": run.started}
        self.texts = workflow.parameters | {"$PMWORKFLOWRUNID": run.id} | dict(run.given.param)
        saved = run.state.read()
        for name, variable in workflow.variables.items():
            self.assign(name, dict(run.given.param).get(name, saved.get(variable.saved, variable.start)))
        self.values |= {f"${task.name.upper()}.STATUS": pc.NOTSTARTED for task in workflow.tasks}

    def assign(self, name: str, value: Any) -> None:
        self.values[name] = _TYPES[self.workflow.variables[name].type](value) if isinstance(value, str) else value

    def variables(self) -> dict[str, str]:
        return {it: pc.as_parameter(self.values[it]) for it in self.workflow.variables if self.values[it] is not None}

    def paste(self, text: str, session: Mapping[str, str], spell: Callable[[str], str] = str) -> str:
        """A variable's value may have come from a row, so it goes through `spell`."""
        fixed = {f"$PM{name}DIR": str(self.run.root / it) for name, it in _DIRECTORIES.items()} | self.texts
        known = fixed | {name: spell(value) for name, value in (self.variables() | dict(session)).items() if value}

        def value(found: re.Match[str]) -> str:
            if spell is not str and found[0].upper() not in known and found[0].startswith(("$$", "$PM")):
                raise ValueError(f"{found[0]} has no value")
            return known.get(found[0].upper(), found[0])

        return re.sub(r"\$+\w+(@\w+)?", value, text)

    def attempt(self, task: Task, previous: int) -> int:
        """Runs a task, and gives the status of the last one that did run."""
        own, status, message, started = f"${task.name.upper()}.", pc.DISABLED, "", pc.clock()
        if task.enabled:
            try:
                task.run(self)
                status = pc.SUCCEEDED
            except Exception as cause:  # noqa: BLE001 (any error fails the task, and its links decide what follows)
                status, message = pc.FAILED, str(cause)
                self.failed |= task.fails_parent
                self.run.failed |= isinstance(task, Session | Worklet)
                print(f"error: {task.name}: {message}", file=sys.stderr)
            self.values |= {own + "STARTTIME": started, own + "ENDTIME": pc.clock()}
            for first in ("", "FIRST"):
                self.values |= {f"{own}{first}ERRORCODE": int(status == pc.FAILED), f"{own}{first}ERRORMSG": message}
        last = status if task.enabled else previous
        self.values |= {own + "STATUS": status, own + "PREVTASKSTATUS": last}
        return last

    def execute(self) -> bool:
        tasks, links = {task.name: task for task in self.workflow.tasks}, self.workflow.links
        due, started, taken = deque([(self.workflow.tasks[0], pc.SUCCEEDED)]), {self.workflow.tasks[0].name}, []
        while due and not (self.stopped or self.run.stopped):
            task, previous = due.popleft()
            last = self.attempt(task, previous)
            for link in (it for it in links if it.source == task.name and it.condition(self.values)):
                taken.append(link)
                waits = any(it.target == link.target and it not in taken for it in links)
                if link.target not in started and not (waits and tasks[link.target].needs_all_links):
                    started.add(link.target)
                    due.append((tasks[link.target], last))
        left = [task for name, task in tasks.items() if task.must_run and task.enabled and name not in started]
        if self.failed or self.run.stopped or left:
            return False
        kept = {self.workflow.variables[name].saved: value for name, value in self.variables().items()}
        self.run.state.save({key: value for key, value in kept.items() if key})
        return True


@dataclass
class ListFiles:
    """A command that only writes the names of some files into a list."""

    directory: str
    pattern: str
    to: str

    def run(self, root: Path) -> None:
        found = [it for it in matches(root / self.directory, self.pattern) if it != root / self.to]
        (root / self.to).parent.mkdir(parents=True, exist_ok=True)
        (root / self.to).write_text("".join(f"{it}\n" for it in found), "utf-8")


@dataclass
class Command(Task):
    lines: Sequence[str | ListFiles]
    fails_if_any_fails: bool = False

    def commands(self) -> list[str]:
        return [line for line in self.lines if isinstance(line, str)]

    def run(self, scope: Scope, session: Mapping[str, str] | None = None) -> None:
        for line in self.lines:
            if isinstance(line, ListFiles):
                line.run(scope.run.root)
            elif "****" in line and scope.run.given.allow_commands:
                raise ValueError(f"a password was left out of the command: {line}")
            elif scope.run.given.allow_commands:
                text = scope.paste(line, session or {}, partial(quoted_in, line))
                subprocess.run(text, shell=True, cwd=scope.run.root, check=self.fails_if_any_fails)


def quoted_in(line: str, value: str) -> str:
    """A value as one word. Inside the line's own quotes, quoting it again could not keep it one."""
    if shlex.quote(value) != value and re.search("['\"`]", line):
        raise ValueError(f"a variable's value needs quotes, in a command that has its own: {line}")
    return shlex.quote(value)


@dataclass
class Email(Task):
    recipients: str
    subject: str
    text: str

    def run(self, scope: Scope, session: Mapping[str, str] | None = None) -> None:
        letter = EmailMessage()
        letter["To"], letter["Subject"] = (
            " ".join(scope.paste(it, session or {}).split()) for it in (self.recipients, self.subject)
        )
        letter["From"] = "powercenter@localhost"
        letter.set_content(scope.paste(self.text, session or {}))
        if scope.run.given.smtp:
            with smtplib.SMTP(scope.run.given.smtp) as server:
                server.send_message(letter)
        else:
            (scope.run.root / "Outbox").mkdir(exist_ok=True)
            (scope.run.root / "Outbox" / f"{time.time_ns()}.eml").write_bytes(bytes(letter))


@dataclass
class Session(Task):
    #: Its name among the project's sessions.
    key: str
    #: Its mapping's variables, each with the workflow's that it starts with; and the other way round, at its end.
    takes: dict[str, str] = field(default_factory=dict)
    gives: dict[str, str] = field(default_factory=dict)
    #: The workflow's variables that it reads as they are.
    sees: Sequence[str] = ()
    before: Sequence[Command] = ()
    on_success: Sequence[Command | Email] = ()
    on_failure: Sequence[Command | Email] = ()

    def commands(self) -> list[str]:
        return [line for hook in [*self.before, *self.on_success, *self.on_failure] for line in hook.commands()]

    def run(self, scope: Scope) -> None:
        known = scope.texts | scope.variables()
        assigned = {
            name: known[own] for name, own in ({it: it for it in self.sees} | self.takes).items() if own in known
        }
        assigned |= {"SESSSTARTTIME": pc.as_parameter(pc.clock()), "$PMWORKFLOWRUNID": scope.run.id}
        assigned |= {"WORKFLOWSTARTTIME": pc.as_parameter(scope.run.started)}
        assigned["$$$SESSSTARTTIME"] = assigned["SESSSTARTTIME"].partition(".")[0]
        try:
            for hook in self.before:
                hook.run(scope, assigned)
            final = scope.run.engine(self.key, assigned)
        except Exception:
            for after in self.on_failure:
                after.run(scope, assigned)
            raise
        for count in ("SRCSUCCESSROWS", "TGTSUCCESSROWS"):
            scope.values[f"${self.name.upper()}.{count}"] = int(final.get(count, 0))
        for name, own in self.gives.items():
            scope.assign(name, final[own])
        for after in self.on_success:
            after.run(scope, final)


@dataclass
class Worklet(Task):
    worklet: Workflow
    takes: dict[str, Formula] = field(default_factory=dict)
    gives: dict[str, Formula] = field(default_factory=dict)

    def commands(self) -> list[str]:
        return [line for task in self.worklet.tasks for line in task.commands()]

    def run(self, scope: Scope) -> None:
        inner = Scope(scope.run, self.worklet)
        for name, formula in self.takes.items():
            inner.assign(name, formula(scope.values))
        succeeded = inner.execute()
        for name, formula in self.gives.items():
            scope.assign(name, formula(inner.values))
        if not succeeded:
            raise RuntimeError("the worklet failed")


@dataclass
class Assignment(Task):
    formulas: Sequence[tuple[str, Formula]]

    def run(self, scope: Scope) -> None:
        for name, formula in self.formulas:
            scope.assign(name, formula(scope.values))


@dataclass
class Decision(Task):
    condition: Formula

    def run(self, scope: Scope) -> None:
        scope.values[f"${self.name.upper()}.CONDITION"] = int(bool(self.condition(scope.values)))


@dataclass
class Fail(Task):
    """A Control task that fails `me`, its `parent` or the `workflow`."""

    whom: str
    #: No further task starts.
    stops: bool = False

    def run(self, scope: Scope) -> None:
        scope.failed |= self.whom == "parent"
        scope.run.failed |= self.whom == "workflow"
        scope.stopped |= self.stops
        scope.run.stopped |= self.stops and self.whom == "workflow"
        if self.whom == "me":
            raise RuntimeError("it is set to fail itself")


@dataclass
class Timer(Task):
    seconds: int

    def run(self, scope: Scope) -> None:
        time.sleep(self.seconds)


@dataclass
class WaitForFile(Task):
    path: str
    delete: bool = False

    def run(self, scope: Scope) -> None:
        while not (scope.run.root / self.path).exists():
            time.sleep(1)
        if self.delete:
            (scope.run.root / self.path).unlink()


def execute(workflow: Workflow, given: argparse.Namespace, engine: Engine) -> int:
    """Gives the exit status, which is 1 if the workflow or any session failed."""
    commands = [line for task in workflow.tasks if task.enabled for line in task.commands()]
    if commands and not (given.allow_commands or given.skip_commands):
        print("error: use --allow-commands or --skip-commands for:", *commands, sep="\n  ", file=sys.stderr)
        return 1
    pc.fixed_clock = given.now
    run = Run(given, engine)
    run.state.save({"runs": run.id})
    return int(not Scope(run, workflow).execute() or run.failed)
