"""The entry point. Exit status: 0 fine, 1 a check disagreed, 2 bad input or no working R, 130 interrupted."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from twinforest.cli.parser import build_parser
from twinforest.cli.terminal import printable

BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        # Imported only now, so that --help and mistyped options answer at once.
        from twinforest.bridge.errors import BridgeError

        command = importlib.import_module(f"twinforest.cli.commands.{arguments.command}")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _warning_printer()
                return command.run(arguments)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The reader, such as head, has left.
            return 0
        except (ValueError, OSError, MemoryError, BridgeError) as error:
            print(f"twinforest: error: {printable(str(error))}", file=sys.stderr)
            return BAD_INPUT
    except KeyboardInterrupt:
        print("twinforest: interrupted.", file=sys.stderr)
        return INTERRUPTED


def _warning_printer() -> Any:
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"twinforest: warning: {printable(str(message))}", file=sys.stderr)

    return show
