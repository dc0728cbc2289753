"""Self-contained HTML pages, from the templates beside this file. Everything that goes into them is escaped."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import pandas as pd

from twinforest.core.export import write_text

_DOTS_PER_INCH = 150


class Image(NamedTuple):
    source: str
    width: int

    @classmethod
    def of(cls, figure: Any) -> Self:
        return cls(data_address(picture(figure, "png"), "image/png"), round(figure.get_figwidth() * 100))


def picture(figure: Any, kind: str) -> bytes:
    """It holds no date, so that the same figure gives the same file."""
    file = io.BytesIO()
    figure.savefig(
        file, format=kind, dpi=_DOTS_PER_INCH, metadata={"Software" if kind == "png" else "CreationDate": None}
    )
    return file.getvalue()


def data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def render(template: str, context: dict[str, Any], **filters: Callable[[Any], str]) -> str:
    import jinja2  # Every estimator imports this module, and few write a page.

    loader = jinja2.PackageLoader("twinforest.reporting")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters.update(filters)
    return environment.get_template(template).render(context)


class Page:
    """Headings, text, tables and figures, in the order in which they are added."""

    def __init__(self, title: str) -> None:
        self._title, self._warnings, self._parts = title, list[str](), list[dict[str, Any]]()

    def heading(self, text: str) -> Self:
        return self._add(kind="heading", text=text)

    def text(self, text: str, tone: str = "") -> Self:
        """`tone` is "good", "bad" or "open"."""
        return self._add(kind="text", text=text, tone=tone)

    def warnings(self, messages: Sequence[str]) -> Self:
        """They go directly below the title, whatever has been added since."""
        self._warnings += messages
        return self

    def table(self, table: pd.DataFrame) -> Self:
        return self._add(kind="table", escaped=table_html(table))

    def listing(self, lines: Sequence[str], marked: int | None = None) -> Self:
        """Numbered lines of code or output. `marked` counts from 1."""
        return self._add(kind="listing", lines=lines, marked=marked)

    def figure(self, figure: Any, caption: str) -> Self:
        return self._add(kind="figure", image=Image.of(figure), caption=caption)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(render("page.html", {"title": self._title, "warnings": self._warnings, "parts": self._parts}), path)

    def _add(self, **part: Any) -> Self:
        self._parts.append(part)
        return self


def table_html(table: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return table.fillna(float("nan")).to_html(
            index=False, border=0, float_format="{:.5g}".format, na_rep="-", escape=True
        )
