"""Running the Python script in a process of its own, one statement at a time, and noting what each one changes."""

import ast
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
import types
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from twinforest.core.streams import RStream
from twinforest.validation.ports.snapshots import Snapshot, python_snapshot
from twinforest.validation.ports.trace import MOST_ROUNDS, Draw, Step, Trace, stream_digest

_HOOK = "__twinforest_statement_ended__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LAST_LINES = 12


def trace_python(path: Path, expressions: list[str]) -> Trace:
    """Each of the `expressions` is followed as if it were a variable of that name."""
    with tempfile.TemporaryDirectory() as folder:
        result, code = Path(folder, "trace"), f"from {__name__} import main; main()"
        run = subprocess.run(
            [sys.executable, "-P", "-c", code, path, result, *expressions],
            env={**os.environ, "MPLBACKEND": "Agg", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        if not result.exists():
            ending = "\n".join(run.stdout.splitlines()[-_LAST_LINES:])
            raise ValueError(f"{path.name} failed, with status {run.returncode}:\n{ending}".strip())
        return replace(pickle.loads(result.read_bytes()), output=run.stdout)


def main() -> None:
    """Run the script as `python script.py` would."""
    path, result = (Path(each).absolute() for each in sys.argv[1:3])
    tracer, sys.argv = _Tracer(sys.argv[3:]), sys.argv[1:2]
    sys.path.insert(0, str(path.parent))
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__, source = str(path), path.read_bytes()
    try:
        tracer.run(ast.parse(source, str(path)), str(path), vars(script))
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        sys.exit("".join([*traceback.format_list(frames), *traceback.format_exception_only(error)]).rstrip())
    lines = [line.decode(errors="replace") for line in source.splitlines()]
    result.write_bytes(pickle.dumps(Trace(path.name, lines, tracer.steps(), tracer.loop_variables)))


@dataclass
class _Statement:
    line: int
    reads: set[str]
    writes: set[str]
    in_loop: bool
    is_block: bool
    rounds: int = 0


def _names(node: ast.AST, context: type = ast.Load) -> set[str]:
    """Among those that are read are names with attributes, such as `np.random.normal`."""
    kinds = (ast.Name, ast.Attribute) if context is ast.Load else ast.Name
    return {ast.unparse(each) for each in ast.walk(node) if isinstance(each, kinds) and isinstance(each.ctx, context)}


def _root(node: ast.AST) -> set[str]:
    """The variable that `d.x[0] = ...` or `d.x.append(...)` may change."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return {node.id} if isinstance(node, ast.Name) else set()


class _Tracer:
    def __init__(self, expressions: list[str]) -> None:
        self.loop_variables: list[str] = []
        self._expressions = {
            text: _names(ast.parse(text, mode="eval")) for text in expressions if not text.isidentifier()
        }
        self._statements: list[_Statement] = []
        self._definitions: dict[str, set[str]] = {}
        self._steps: list[tuple[int, Step]] = []
        self._noted: dict[str, Snapshot] = {}
        self._late_writers: dict[str, tuple[int, _Statement]] = {}
        self._streams: dict[str, str] = {}
        self._clock = 0

    def run(self, script: ast.Module, filename: str, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        namespace[_HOOK] = self._end_statement
        script.body = self._instrumented(script.body, False)
        try:
            exec(compile(ast.fix_missing_locations(script), filename, "exec"), namespace)
        except SystemExit as ending:
            if ending.code:
                raise
        # A value may have changed under another name, which no statement shows.
        last = _Statement(self._steps[-1][1].line if self._steps else 1, set(), set(), False, True)
        self._note(last, {*namespace, *self._expressions})

    def steps(self) -> list[Step]:
        return [step for _, step in sorted(self._steps, key=lambda each: each[0])]

    def _instrumented(self, body: list[ast.stmt], in_loop: bool) -> list[ast.stmt]:
        """Each statement followed by a call of ours, and likewise those within it."""
        statements: list[ast.stmt] = []
        for node in body:
            statements.append(node)
            if isinstance(node, _DEFINITIONS):
                self._definitions[node.name] = _names(node)
                continue
            is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if is_text or (isinstance(node, ast.ImportFrom) and node.module == "__future__"):
                continue
            owners = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
            blocks = [
                (owner, part)
                for owner in owners
                for part in ("body", "orelse", "finalbody")
                if getattr(owner, part, None)
            ]
            reads, writes = _names(node), _names(node, ast.Store)
            targets = [*getattr(node, "targets", ()), getattr(node, "target", node)]
            for target in [node.value] if isinstance(node, ast.Expr) else targets:
                writes |= _root(target)
            reads |= writes if isinstance(node, ast.AugAssign) else set()
            if isinstance(node, ast.For):
                self.loop_variables += _names(node.target, ast.Store)
            hook = ast.parse(f"{_HOOK}({len(self._statements)})").body[0]
            self._statements.append(_Statement(node.lineno, reads, writes, in_loop, bool(blocks)))
            for owner, part in blocks:
                is_loop = isinstance(node, ast.For | ast.While)
                setattr(owner, part, self._instrumented(getattr(owner, part), in_loop or is_loop))
            statements.append(hook)
        return statements

    def _end_statement(self, number: int) -> None:
        statement = self._statements[number]
        self._clock, statement.rounds = self._clock + 1, statement.rounds + 1
        if not statement.in_loop:
            self._note(
                statement,
                statement.writes | self._with_functions(statement.reads) | self._namespace.keys() - self._noted.keys(),
            )
            self._late_writers.clear()
        elif statement.is_block:
            pass
        elif statement.rounds <= MOST_ROUNDS:
            self._note(statement, statement.writes)
        else:
            self._late_writers |= dict.fromkeys(statement.writes, (self._clock, statement))

    def _note(self, statement: _Statement, names: set[str]) -> None:
        changes = {}
        followed = [text for text, reads in self._expressions.items() if reads & names]
        for name in [*(name for name in self._namespace if name in names and not name.startswith("_")), *followed]:
            snapshot = self._snapshot(name)
            if snapshot is not None and snapshot is not self._noted.get(name):
                self._noted[name] = snapshot
                if statement.is_block and name in self._late_writers:
                    self._add_step(*self._late_writers[name], {name: snapshot})
                else:
                    changes[name] = snapshot
        draw = None
        for name, value in self._namespace.items():
            if isinstance(value, RStream) and (after := stream_digest(value.state)) != self._streams.get(name):
                draw, self._streams[name] = Draw(self._streams.get(name, ""), after), after
        if changes or draw:
            self._add_step(self._clock, statement, changes, draw)

    def _snapshot(self, name: str) -> Snapshot | None:
        try:
            value = eval(name, self._namespace) if name in self._expressions else self._namespace[name]
        except Exception:  # An expression may have no meaning until the script has gone further.
            return None
        try:
            return python_snapshot(value, self._noted.get(name))
        except Exception as error:  # Any object can be here, and our looking at it must not stop the script.
            return Snapshot("other", description=f"unreadable ({type(error).__name__})")

    def _add_step(
        self, clock: int, statement: _Statement, changes: dict[str, Snapshot], draw: Draw | None = None
    ) -> None:
        replaces = set() if statement.is_block else statement.writes - statement.reads
        replaces |= {text for text, reads in self._expressions.items() if reads & replaces}
        reads = sorted(self._with_functions(statement.reads))
        self._steps.append((clock, Step(statement.line, reads, changes, sorted(replaces), draw)))

    def _with_functions(self, names: set[str]) -> set[str]:
        """The names, and all those in the script's own functions that they lead to."""
        wider = names.union(*(self._definitions[name] for name in names & self._definitions.keys()))
        return names if wider == names else self._with_functions(wider)
