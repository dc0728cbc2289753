"""A self-contained HTML page. Everything that goes into it is escaped."""

import base64
import html
import io
import os
from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from twinforest.core.export import write_text

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d6dae1 }
p { white-space: pre-line; max-width: 52rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px }
th, td { padding: .25rem .5rem; text-align: left; border-bottom: 1px solid #e4e7ec; white-space: nowrap }
ol { font: 13px/1.5 ui-monospace, monospace; white-space: pre; padding-left: 3.5rem } li::marker { color: #8a92a1 }
li { min-height: 1.5em } .marked { background: #fcebea; font-weight: bold }
figure { margin: 1.2rem 0 } img { max-width: 100% } figcaption { color: #596273; font-size: 14px; max-width: 52rem }
.good, .bad, .open { padding: .6rem 1rem; border-left: 5px solid }
.good { background: #e9f6ec; border-color: #23863c } .bad { background: #fcebea; border-color: #c4302b }
.open { background: #fff6df; border-color: #b98200 }
"""
_DOTS_PER_INCH = 150


class Page:
    def __init__(self, title: str) -> None:
        self._title = html.escape(title)
        self._parts = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str) -> Self:
        return self._add(f"<h2>{html.escape(text)}</h2>")

    def text(self, text: str, tone: str = "") -> Self:
        """`tone` is "good", "bad" or "open"."""
        return self._add(f'<p class="{tone}">{html.escape(text)}</p>')

    def warnings(self, messages: Sequence[str]) -> Self:
        """They go directly below the title, whatever has been added since."""
        self._parts[1:1] = [f'<p class="open">Warning: {html.escape(message)}</p>' for message in messages]
        return self

    def table(self, table: pd.DataFrame) -> Self:
        return self._add(f"<div>{table_html(table)}</div>")

    def listing(self, lines: Sequence[str], marked: int | None = None) -> Self:
        """Numbered lines of code or output. `marked` counts from 1."""
        items = (
            f"<li{' class=marked' * (number == marked)}>{html.escape(line)}</li>"
            for number, line in enumerate(lines, 1)
        )
        return self._add(f"<div><ol>{''.join(items)}</ol></div>")

    def figure(self, figure: Any, caption: str) -> Self:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        picture = f'<img src="{source}" width="{figure.get_figwidth() * 100:.0f}" alt="{html.escape(caption)}">'
        return self._add(f"<figure>{picture}<figcaption>{html.escape(caption)}</figcaption></figure>")

    def save(self, path: str | os.PathLike[str]) -> None:
        head = (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        )
        write_text(
            "\n".join([head, f"<title>{self._title}</title><style>{_STYLE}</style>", *self._parts, "</html>\n"]), path
        )

    def _add(self, part: str) -> Self:
        self._parts.append(part)
        return self


def table_html(table: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return table.fillna(float("nan")).to_html(
            index=False, border=0, float_format="{:.5g}".format, na_rep="-", escape=True
        )
