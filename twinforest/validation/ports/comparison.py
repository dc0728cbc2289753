"""Running an R script and its port to Python, and saying whether they give the same."""

import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from twinforest import __version__
from twinforest.bridge.runtime import R
from twinforest.core import settings
from twinforest.core.messages import counted
from twinforest.reporting.page import Page
from twinforest.storage.data.delimited import decode
from twinforest.validation.ports.causes import ScriptDifference, explain
from twinforest.validation.ports.findings import Findings, find_differences
from twinforest.validation.ports.python_side import trace_python
from twinforest.validation.ports.r_side import trace_r
from twinforest.validation.ports.trace import Trace, read_trace, write_trace
from twinforest.validation.sameness import ROUNDING_TOLERANCE

_COLUMNS = ["variable", "python", "line", "python_line", "values", "largest_difference", "agrees"]
_MOST_NAMED = 30


@dataclass(frozen=True, repr=False)
class ScriptComparison:
    """What `compare_scripts` found. It is true in `assert` only if the scripts agree.

    Attributes
    ----------
    table : DataFrame
        A row for each R variable that was compared, in the script's order: its partner in `python`, the `line` and
        `python_line` at which they parted or else were last set, the number of `values`, their `largest_difference`,
        and `agrees`.
    first_difference : ScriptDifference or None
        Where the scripts first part, with the line, the size and the likely cause.
    not_compared : dict
        R's variables and parts of them that were left out, each with the reason.
    only_in_python : list of str
        Python's variables that had no partner.
    versions : dict
        Of twinforest, R and the packages that the R script loaded.
    scripts : pair of Trace
        R's side and Python's. Each has its `name`, its `lines` and the `output` that it printed.

    Examples
    --------
    >>> from pathlib import Path
    >>> from twinforest import validation
    >>> _ = Path("old.R").write_text("set.seed(1)\\nx <- rnorm(5)\\nbest <- which.max(x)")
    >>> code = "from twinforest import RRandom\\nx = RRandom(1).rnorm(5)\\nbest = x.argmax()"
    >>> _ = Path("new.py").write_text(code)
    >>> validation.compare_scripts("old.R", "new.py").table["agrees"].to_dict()
    {'x': True, 'best': False}
    """

    table: pd.DataFrame
    first_difference: ScriptDifference | None
    not_compared: dict[str, str]
    only_in_python: list[str]
    versions: dict[str, str]
    scripts: tuple[Trace, Trace]

    @property
    def agrees(self) -> bool:
        """Whether something was compared, and all of it agrees."""
        return self.first_difference is None and bool(self.table["values"].any())

    def __bool__(self) -> bool:
        return self.agrees

    @property
    def verdict(self) -> str:
        """The outcome in words: where and why the scripts part, or what agrees, and what was not compared."""
        (r, python), first = self.scripts, self.first_difference
        if first is not None:
            lines = [f"Disagree: the first difference is in {first.variable}, from line {first.line} of {r.name}."]
            lines += [f"  {r.quote(first.line)}", f"  {python.quote(first.python_line)}"]
            lines.append(f"Python against R: {first.complaint}.")
            lines.append(f"Likely cause, {first.cause}: {first.advice}" if first.cause else first.advice)
        elif self.agrees:
            total = len(self.table) + len(self.not_compared.keys() & r.histories().keys() - set(r.loop_variables))
            share = f"{len(self.table):,} of " * (total > len(self.table))
            lines = [f"Agree on {share}{counted(total, 'variable')}: {_listed(self.table.index)}."]
            if len(rounded := self.table.index[self.table["largest_difference"] > 0]):
                lines.append(f"Equal up to rounding, and not in every bit: {_listed(rounded)}.")
        else:
            lines = [
                "Nothing was compared, so nothing agrees. Only top-level variables count, and not what is printed or "
                "kept inside a function. Give them the same names in both scripts, or pair them."
            ]
        for why in dict.fromkeys(self.not_compared.values()):
            lines.append(
                f"Not compared, {why}: {_listed([name for name, each in self.not_compared.items() if each == why])}."
            )
        return "\n".join([*lines, *[f"Only in Python: {_listed(self.only_in_python)}."] * bool(self.only_in_python)])

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page with the verdict, the table, and both scripts with their output. It needs no other file.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        >>> from pathlib import Path
        >>> from twinforest import validation
        >>> _ = Path("old.R").write_text("set.seed(1)\\nx <- rnorm(5)\\nbest <- which.max(x)")
        >>> code = "from twinforest import RRandom\\nx = RRandom(1).rnorm(5)\\nbest = x.argmax()"
        >>> _ = Path("new.py").write_text(code)
        >>> validation.compare_scripts("old.R", "new.py").to_html("port.html")
        """
        (r, python), first = self.scripts, self.first_difference
        page = Page(f"{python.name} against {r.name}").text(self.verdict, "good" if self.agrees else "bad")
        page.heading("Variables").table(self.table.reset_index())
        for script, line in zip((r, python), (first.line, first.python_line) if first else (None, None), strict=True):
            page.heading(script.name).listing(script.lines, line)
            if script.output.strip():
                page.text("It printed:").listing(script.output.splitlines())
        page.heading("Versions").text(", ".join(f"{name} {version}" for name, version in self.versions.items()))
        page.save(path)

    def __repr__(self) -> str:
        return f"{self.table}\n{self.verdict}" if len(self.table) else self.verdict


def compare_scripts(
    r_script: str | os.PathLike[str],
    python_script: str | os.PathLike[str],
    *,
    names: Mapping[str, str] | None = None,
    skip: Collection[str] = (),
    tolerance: float = ROUNDING_TOLERANCE,
    record: str | os.PathLike[str] | None = None,
    recorded: str | os.PathLike[str] | None = None,
    r: R | None = None,
) -> ScriptComparison:
    """Run an R script and its port to Python, and compare their top-level variables.

    Each runs in a fresh process, in the working folder. Variables pair by name, as `raw.x` does with `raw_x`. Numbers,
    vectors, matrices, tables, lists and fitted models are compared.

    Parameters
    ----------
    r_script, python_script : str or path
        The two scripts.
    names : dict, optional
        Further pairs, from an R variable to a Python variable or expression, as in `{"rows": "rows + 1"}`.
    skip : collection of str
        R variables to leave out, such as timings.
    tolerance : float, default 1e-9
        The difference allowed, as in `assert_same`. With 0, every bit must be equal.
    record : str or path, optional
        A file in which to keep R's side. It holds the script's data.
    recorded : str or path, optional
        Such a file, to use in place of running R. It is refused if the R script has changed since.
    r : bridge.R, optional
        The R to use. Packages that the script loads are added to the pinned one from conda-forge.

    Returns
    -------
    ScriptComparison
        Its `agrees`, `table` and `verdict` give the outcome.

    Raises
    ------
    ValueError
        If the Python script fails, or an argument names a variable that does not exist.
    RError
        If the R script fails.

    Examples
    --------
    >>> from pathlib import Path
    >>> from twinforest import validation
    >>> _ = Path("old.R").write_text("set.seed(1)\\nx <- rnorm(5)\\nbest <- which.max(x)")
    >>> code = "from twinforest import RRandom\\nx = RRandom(1).rnorm(5)\\nbest = x.argmax()"
    >>> _ = Path("new.py").write_text(code)
    >>> print(validation.compare_scripts("old.R", "new.py", names={"best": "best + 1"}).verdict)
    Agree on 2 variables: x, best.
    """
    r_path, python_path = Path(r_script), Path(python_script)
    names, skip = {name.strip(): text.strip() for name, text in (names or {}).items()}, settings.as_names(skip)
    tolerance = settings.number_in("tolerance", tolerance, 0, math.inf, "[)")
    if r_path.suffix.lower() in (".py", ".rmd", ".qmd") or python_path.suffix.lower() in (".r", ".ipynb"):
        raise ValueError(
            f"Give a plain R script and then a plain Python script, not {r_path.name} and {python_path.name}."
        )
    if record is not None and recorded is not None:
        raise ValueError("Either record R's side or use a recorded one, but not both.")
    if record is not None and Path(record).exists():
        read_trace(record)  # Only an earlier recording may be replaced.
    lines = re.split(r"\r\n?|\n", decode(r_path.read_bytes(), r_path.name, None)[0].decode("utf-8-sig").rstrip())
    # A slip of the pen should not wait for R to finish.
    try:
        compile(python_path.read_bytes(), python_path.name, "exec")
        for text in names.values():
            compile(text, repr(text), "eval")
    except SyntaxError as error:
        raise ValueError(f"{error.filename} is not valid Python: {error.msg}, in line {error.lineno}.") from None

    in_r = trace_r(r_path, lines, r) if recorded is None else read_trace(recorded)
    if in_r.lines != lines:
        raise ValueError(f"{r_path.name} has changed since {recorded} was recorded. Record it again.")
    if record is not None:
        write_trace(in_r, record)
    in_python = trace_python(python_path, list(names.values()))
    found = find_differences(in_r, in_python, names, skip, tolerance)
    first, versions = explain(found) if found.differences else None, {"twinforest": __version__, **in_r.versions}
    return ScriptComparison(
        _table(found, first), first, found.not_compared, found.only_in_python, versions, (in_r, in_python)
    )


def _table(found: Findings, blamed: ScriptDifference | None) -> pd.DataFrame:
    in_r, in_python, rows = found.r.histories(), found.python.histories(), []
    for name, partner in found.partners.items():
        first = next((each for each in found.differences if each.variable == name), None)
        versions = (first.in_r, first.in_python) if first else (in_r[name][-1][-1], in_python[partner][-1][-1])
        # A last bit, or an order of columns, counts once it has changed a forest.
        agrees = first is None and not (blamed and re.split(r"\$|\[\[", blamed.variable)[0] == name)
        leaves = found.leaves[name]
        count, largest = (
            sum(leaf.in_r.numbers.size for leaf in leaves),
            np.max([leaf.difference.largest for leaf in leaves]),
        )
        rows.append([name, partner, *(version.step.line for version in versions), count, largest, agrees])
    return pd.DataFrame(rows, columns=_COLUMNS).sort_values("line", kind="stable").set_index("variable")


def _listed(names: Collection[str]) -> str:
    return ", ".join(list(names)[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
