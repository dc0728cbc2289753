"""Printing results, with the user's text shown as it is and never read as markup or control codes."""

import datetime
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def print_text(text: str = "") -> None:
    print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box, console, table, text

    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        grid.add_column(text.Text(printable(name)), justify="right" if place else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(text.Text(printable(_cell(value))) for value in row))
    output = console.Console()
    if not output.is_terminal:
        output.width = 200  # A file or a pipe has no width to fold to.
    output.print(grid)
    print()


def print_frame(frame: Any) -> None:
    print_table([str(name).replace("_", " ") for name in frame.columns], frame.itertuples(index=False))


def to_json(result: dict[str, Any]) -> str:
    return json.dumps(_plain(result), indent=2, allow_nan=False)


def _cell(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, bool):
        return "yes" if value else "NO"
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
