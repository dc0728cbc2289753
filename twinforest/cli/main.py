"""The entry point. Exit status: 0 fine, 1 a check disagreed, 2 bad input or no working R, 130 interrupted."""

import errno
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from twinforest.cli.parser import build_parser
from twinforest.cli.terminal import printable

BAD_INPUT = 2
INTERRUPTED = 130
# The library's advice, as it applies to a command.
_ADVICE = {
    "match_r=True": "--match-r",
    "pass rerun=True to run": "pass --rerun",
    "trust=[name]": "--trust NAME",
    'method="posterior"': "--average-method posterior",
    "Pass w_hat=": "Pass --propensity",
    "make it categorical": "list it after --categorical",
    "Leave it out, or convert": "Leave it out with --exclude, or convert",
    "Leave it out, since": "Leave it out with --exclude, since",
    "Leave one out,": "Leave one out with --exclude,",
    "Remove those rows or": "Leave those rows out with --drop-missing, or",
    "or remove those rows,": "or leave those rows out with --drop-missing,",
}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would give redirected output a code page that lacks most letters, and line ends of its own.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    arguments = build_parser().parse_args(argv)
    try:
        # Imported only now, so that --help and mistyped options answer at once.
        from twinforest.bridge.errors import BridgeError

        command = importlib.import_module(f"twinforest.cli.commands.{arguments.command}")
        try:
            with warnings.catch_warnings():
                arguments.warnings = []
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = _warning_printer(arguments.warnings)
                return command.run(arguments)
        except (ValueError, OSError, MemoryError, BridgeError) as error:
            if _reader_has_left(error):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return 0
            print(f"twinforest: error: {printable(_in_own_terms(str(error)))}", file=sys.stderr)
            return BAD_INPUT
    except KeyboardInterrupt:
        print("twinforest: interrupted.", file=sys.stderr)
        return INTERRUPTED


def _reader_has_left(error: Exception) -> bool:
    """As `head` does. Windows calls that an invalid argument, as it does other faults, so the pipe is tried again."""
    try:
        if getattr(error, "errno", None) in (errno.EPIPE, errno.EINVAL):
            print(flush=True)
    except OSError:
        return True
    return False


def _in_own_terms(message: str) -> str:
    for advice, replacement in _ADVICE.items():
        message = message.replace(advice, replacement)
    keywords = r"\b(treated|event|target_sample|cost|groups|table|encoding|decimal)=(?=(\w|['\"])?)"
    return re.sub(keywords, lambda found: f"--{found[1].replace('_', '-')}{' ' if found[2] else ''}", message)


def _warning_printer(shown: list[str]) -> Any:
    """Prints each warning once, and adds it to `shown` for the command's files."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := _in_own_terms(str(message))) not in shown:
            shown.append(text)
            print(f"twinforest: warning: {printable(text)}", file=sys.stderr)

    return show
