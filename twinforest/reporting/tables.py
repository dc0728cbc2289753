"""Tables of text as LaTeX and Markdown. Whatever a name holds, it stays text."""

import re

import pandas as pd

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # After the end of a row, a bracket or star would be read as an option of it.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def to_latex(table: pd.DataFrame, text_columns: int) -> str:
    """The columns after the first `text_columns` hold numbers. The rules need the package booktabs."""

    def line(cells: list[str], numbers_from: int) -> str:
        escaped = [re.sub("-(?=-)", "-{}", cell.translate(_LATEX)) for cell in cells]
        signed = [re.sub(r"^-(?=\d)", "$-$", cell) for cell in escaped[numbers_from:]]
        return " & ".join(escaped[:numbers_from] + signed) + r" \\"

    header, *rows = _cells(table)
    begin = rf"\begin{{tabular}}{{{'l' * text_columns}{'r' * (len(header) - text_columns)}}}"
    body = [line(row, text_columns) for row in rows]
    return "\n".join(
        [begin, r"\toprule", line(header, len(header)), r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )


def to_markdown(table: pd.DataFrame, text_columns: int) -> str:
    header, *rows = ([re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row] for row in _cells(table))
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def _cells(table: pd.DataFrame) -> list[list[str]]:
    return [[" ".join(str(cell).split()) for cell in row] for row in [table.columns, *table.itertuples(index=False)]]
