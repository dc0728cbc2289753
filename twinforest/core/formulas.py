"""R's model formulas, read as dbarts reads them.

formulaic adds and removes the terms, and computes `scale` and `poly`. It would read a term itself as Python and pass it
to `eval`, so terms are parsed here by R's grammar, and computed from a fixed list of operations.
"""

import operator
import re
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twinforest.core.covariates import observed_levels
from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_frame, as_series, has_names
from twinforest.core.typing import Array, Table
from twinforest.core.vectors import holds_numbers, to_floats

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?"
_NAME = r"(?:[^\W\d_]|\.(?![0-9]))[\w.]*"
_QUOTED = "|".join(rf"""{mark}(?:[^{mark}\\]|\\[\\"'`])*{mark}""" for mark in "\"'`")
_TOKEN = re.compile(rf"{_NUMBER}|{_NAME}|{_QUOTED}|%\w*%|<-|\*\*|[<>=!]=|\S")
_CONSTANTS = {"TRUE": True, "FALSE": False, "NA": pd.NA, "Inf": np.inf}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
# An operator with a higher rank binds more tightly, as in R's help page on syntax.
_BINARY = {"~": 1, "|": 2, "&": 3, **dict.fromkeys(_COMPARISONS, 5), "+": 6, "-": 6, "*": 7, "/": 7, ":": 8, "^": 10}
_UNARY = {"!": 4, "+": 9, "-": 9}
_ARITHMETIC: dict[tuple[str, int], Callable[..., Array]] = {
    **{(name, 1): getattr(np, name) for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")},
    **{("+", 1): np.positive, ("-", 1): np.negative, ("+", 2): np.add, ("-", 2): np.subtract},
    **{("*", 2): np.multiply, ("/", 2): np.divide, ("^", 2): np.float_power},
}
_MAX_DEGREE = 30


@dataclass(frozen=True)
class Formula:
    """The right side of a formula, ready for new rows. It holds only plain data, since model files store it."""

    terms: tuple[str, ...]
    """The covariates' expressions in the order written, with `.` expanded and removed terms gone."""
    offsets: tuple[str, ...]
    """The expressions inside offset() terms."""
    state: dict[str, Any]
    """What `scale`, `poly` and `as.numeric` of categories learned from the training rows, by the text of the call."""

    def covariates(self, data: Table) -> pd.DataFrame:
        """The unencoded columns of the terms, for every row of `data` and on its index."""
        rows = _Rows(data, self.state)
        return pd.concat([rows.variable(_parse(term)) for term in self.terms], axis=1).set_axis(rows.index)

    def offset(self, data: Table) -> pd.Series | None:
        """The sum of the offset() terms, on the index of `data`."""
        if not self.offsets:
            return None
        rows = _Rows(data, self.state)
        parts = [rows.variable(_parse(f"offset({text})")).iloc[:, 0] for text in self.offsets]
        return reduce(operator.add, parts).set_axis(rows.index).rename("offset")


class ModelFrame(NamedTuple):
    """A formula's values in all the training rows, on the index of the data."""

    formula: Formula
    X: pd.DataFrame
    y: pd.Series
    offset: pd.Series | None
    is_complete: Array
    """The rows that R would keep: those with no NA in the response, an offset or a term, even a removed one."""


def read_formula(text: str, data: Table) -> ModelFrame:
    """Read `response ~ terms`, with variables from `data` alone."""
    if not isinstance(text, str) or text.lstrip().find("~") < 1 or (tree := _parse(text)).head != "~":
        raise ValueError(f"A formula is text with a response, a ~ and covariates, such as 'y ~ x + z', not {text!r}.")
    left, right = tree.arguments
    rows = _Rows(data, {}, learning=True)
    response = rows.variable(left)
    if response.shape[1] != 1:
        raise _unsupported(left.text, "as the response, which must be one column")
    kept, mentioned = _expand(right, [name for name in rows.frame if name not in left.columns])
    if removed := [node.text for node in mentioned if node.head == "offset" and node not in kept]:
        raise ValueError(f"{quoted(removed)} cannot be removed from a formula. Leave it out, or write + offset(-x).")
    variables = [response, *map(rows.variable, mentioned)]
    is_complete = ~np.any([each.isna().to_numpy().any(axis=1) for each in variables], axis=0)
    terms = tuple(node.text for node in kept if node.head != "offset" and node.text != left.text)
    if not terms:
        raise ValueError(f"The formula {text!r} has no covariates. Name at least one column after the ~.")
    formula = Formula(terms, tuple(node.arguments[0].text for node in kept if node.head == "offset"), rows.state)
    y = response.iloc[:, 0].set_axis(rows.index)
    return ModelFrame(formula, formula.covariates(data), y, formula.offset(data), is_complete)


class _Node(NamedTuple):
    """An expression. `head` is its operator or function, and no R name can be mistaken for the heads in brackets."""

    text: str
    head: str
    arguments: tuple["_Node", ...] = ()
    keywords: tuple[str, ...] = ()
    """The name of each argument of a function, empty if it has none."""
    value: Any = None

    @property
    def columns(self) -> set[str]:
        return {self.value} if self.head == "[column]" else set().union(*(each.columns for each in self.arguments))


def _unsupported(text: str, where: str = "in a formula") -> ValueError:
    return ValueError(f"{text!r} is not supported {where}. Compute the column beforehand, and use its name.")


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _column(name: str) -> _Node:
    is_plain = re.fullmatch(_NAME, name) and name not in (*_CONSTANTS, ".")
    return _Node(name if is_plain else _quote(name, "`"), "[column]", value=name)


def _leaf(token: str) -> _Node | None:
    if token in _CONSTANTS or token == ".":
        return _Node(token, "[dot]" if token == "." else "[constant]", value=_CONSTANTS.get(token))
    if re.fullmatch(_NUMBER, token):
        number = float(token.removesuffix("L"))
        spellings = np.format_float_positional(number, trim="-"), np.format_float_scientific(number, trim="-")
        as_typed = token.endswith("L") or np.isinf(number)
        return _Node(token if as_typed else min(spellings, key=len), "[constant]", value=number)
    if re.fullmatch(_QUOTED, token):
        inner = re.sub(r"\\(.)", r"\1", token[1:-1])
        return _column(inner) if token[0] == "`" else _Node(_quote(inner, '"'), "[constant]", value=inner)
    return _column(token) if re.fullmatch(_NAME, token) else None


def _parse(text: str) -> _Node:
    """The tree of an R expression. Each node's text is spelled as R prints it, and parses to the same node."""
    # Empty tokens mark the end, so that looking two tokens ahead is always possible.
    tokens = deque([*("^" if token == "**" else token for token in _TOKEN.findall(text)), "", ""])

    def unexpected() -> ValueError:
        return _unsupported(text, f"in a formula, because of {repr(tokens[0]) if tokens[0] else 'its early end'}")

    def take(token: str) -> None:
        if tokens[0] != token:
            raise unexpected()
        tokens.popleft()

    def call(name: str) -> _Node:
        keywords: list[str] = []
        arguments: list[_Node] = []
        while not arguments or tokens[0] != ")":
            take("," if arguments else "(")
            keywords.append(tokens[0] if name and tokens[1] == "=" else "")
            if keywords[-1]:
                tokens.popleft()
                take("=")
            arguments.append(expression(0))
        take(")")
        inner = ", ".join(f"{k} = {a.text}" if k else a.text for k, a in zip(keywords, arguments, strict=True))
        if not name and len(arguments) > 1:
            raise _unsupported(f"({inner})")
        return _Node(f"{name}({inner})", name or "(", tuple(arguments), tuple(keywords))

    def operand() -> _Node:
        if (token := tokens[0]) == "(":
            return call("")
        if token in _UNARY:
            inner = expression(_UNARY[tokens.popleft()])
            return _Node(token + inner.text, token, (inner,))
        if (leaf := _leaf(token)) is None:
            raise unexpected()
        tokens.popleft()
        return call(token) if tokens[0] == "(" else leaf

    def expression(floor: int) -> _Node:
        left = operand()
        while (rank := _BINARY.get(sign := tokens[0], 0)) > floor:
            if sign in _COMPARISONS and left.head in _COMPARISONS:
                raise unexpected()
            tokens.popleft()
            right = expression(rank - (sign == "^"))
            spaced = sign if sign in "^/:" else f" {sign} "
            left = _Node(left.text + spaced + right.text, sign, (left, right))
        return left

    try:
        tree = expression(0)
    except RecursionError:
        raise _unsupported(text, "in a formula, because it is nested too deeply") from None
    take("")
    return tree


def _expand(right: _Node, others: list[str]) -> tuple[list[_Node], list[_Node]]:
    """The terms that remain, in order, and all that are mentioned. `others` are the columns that `.` stands for."""
    from formulaic.parser import DefaultFormulaParser

    aliases: dict[str, tuple[str, _Node]] = {}

    def alias(node: _Node) -> str:
        return aliases.setdefault(node.text, (f"t{len(aliases)}", node))[0]

    def outline(node: _Node) -> str:
        # A loop walks along the sum, which may have more terms than Python's stack has room for.
        later = []
        while node.head in ("+", "-") and len(node.arguments) == 2:
            later.append(f" {node.head} {outline(node.arguments[1])}")
            node = node.arguments[0]
        if node.head in (":", "*", "^", "/"):
            raise ValueError(
                f"{node.text!r} is an interaction, which a formula cannot have, since trees find interactions "
                f"themselves. Join the terms with +, or write I({node.text}) for arithmetic."
            )
        if node.head == "|":
            raise _unsupported(node.text, "as a term outside I()")
        if node.head in ("(", "+"):
            first = outline(node.arguments[0])
        elif node.head == "-":
            first = f"intercept - {outline(node.arguments[0])}"
        elif node.head == "[dot]":
            first = " + ".join(["intercept", *(alias(_column(name)) for name in others)])
        else:
            first = "intercept" if node.text in ("0", "1") else alias(node)
        return f"({first}{''.join(reversed(later))})"

    terms = DefaultFormulaParser(include_intercept=False).get_terms(outline(right)).root
    nodes = dict(aliases.values())
    return [nodes[str(term)] for term in terms if str(term) in nodes], list(nodes.values())


def _as_table(data: Table) -> pd.DataFrame:
    if isinstance(data, Mapping):
        columns = [as_series(values, f"Column {name!r}") for name, values in data.items()]
        indexes = [each.index for each in data.values() if isinstance(each, pd.Series)] or [c.index for c in columns]
        if len({len(each) for each in columns}) != 1 or not all(each.equals(indexes[0]) for each in indexes):
            raise ValueError("data must have columns of the same length, with the same index if they are series.")
        data = pd.concat([each.reset_index(drop=True) for each in columns], axis=1, keys=list(data)).set_axis(
            indexes[0]
        )
    if not has_names(data) or isinstance(data, pd.Series):
        raise ValueError(f"A formula needs data with named columns, such as a data frame, not {type(data).__name__}.")
    frame = as_frame(data, "data")
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"data has duplicate column names: {quoted(repeated)}. Rename or drop the copies.")
    return frame.set_axis(names, axis=1)


class _Rows:
    """Computes expressions in a table. A value is a series, or a frame where R has a matrix, indexed by position."""

    def __init__(self, data: Table, state: dict[str, Any], learning: bool = False) -> None:
        frame = _as_table(data)
        self.index, self.frame, self.state, self.learning = frame.index, frame.reset_index(drop=True), state, learning

    def variable(self, node: _Node) -> pd.DataFrame:
        """The columns of a term, an offset or a response, under dbarts' names."""
        try:
            if not node.columns:
                raise _unsupported(node.text, "as a variable, because it uses no column")
            with np.errstate(all="ignore"):
                if node.head == "offset" and node.keywords == ("",):
                    return _numbers(self.value(node.arguments[0]), node).to_frame()
                value = self.value(node)
        except RecursionError:
            raise _unsupported(node.text, "in a formula, because it is nested too deeply") from None
        if isinstance(value, pd.DataFrame):
            return value.set_axis([f"{node.text}.{k + 1}" for k in range(value.shape[1])], axis=1)
        return value.to_frame(node.value if node.head == "[column]" else node.text)

    def value(self, node: _Node) -> pd.Series | pd.DataFrame:
        if node.head == "[column]":
            if node.value not in self.frame:
                raise ValueError(f"The formula uses {node.value!r}, but data has only {quoted(self.frame, most=30)}.")
            return self.frame[node.value]
        if node.head == "[constant]":
            return pd.Series(node.value, self.frame.index, dtype="boolean" if node.value is pd.NA else None)
        if node.head in ("scale", "poly"):
            return self._transform(node)
        if any(node.keywords):
            raise _unsupported(node.text)
        values = [self.value(each) for each in node.arguments]
        if node.head in ("(", "I") and len(values) == 1:
            return values[0]
        result = self._apply(node, [_vector(each, node) for each in values])
        # R's arithmetic keeps the matrix shape that scale() gives, and that shape shows in the column's name.
        shaping = values[:1] if node.head in ("ifelse", "pmin", "pmax") else values
        is_matrix = node.head not in ("as.numeric", "factor", "as.factor") and any(v.ndim == 2 for v in shaping)
        return result.to_frame() if is_matrix else result

    def _apply(self, node: _Node, values: list[pd.Series]) -> pd.Series:
        match node.head, values:
            case name, _ if (name, len(values)) in _ARITHMETIC:
                return _ARITHMETIC[name, len(values)](*(_numbers(each, node) for each in values))
            case "pmin" | "pmax", _:
                return reduce(np.minimum if node.head == "pmin" else np.maximum, (_numbers(v, node) for v in values))
            case sign, [left, right] if sign in _COMPARISONS:
                return _compare(left, right, node)
            case "&", [left, right]:
                return _truth(left, node) & _truth(right, node)
            case "|", [left, right]:
                return _truth(left, node) | _truth(right, node)
            case "!", [x]:
                return ~_truth(x, node)
            case "is.na", [x]:
                return x.isna()
            # With a constant test, R gives only the first row's value.
            case "ifelse", [test, yes, no] if node.arguments[0].columns:
                return _choose(_truth(test, node), yes, no, node)
            case "factor" | "as.factor", [x]:
                return _factor(x, node)
            case "as.numeric", [x]:
                return self._as_numeric(x, node)
        raise _unsupported(node.text)

    def _learned(self, node: _Node, learn: Callable[[], Any]) -> Any:
        if node.text not in self.state:
            if not self.learning:
                raise ValueError(f"The fit learned nothing for {node.text!r}. Pass columns of the types it was given.")
            self.state[node.text] = learn()
        return self.state[node.text]

    def _as_numeric(self, x: pd.Series, node: _Node) -> pd.Series:
        """Categories become their place among the training levels, from 1, and text is read as numbers."""
        if _is_factor(x) or node.text in self.state:
            levels = self._learned(node, lambda: [_label(level) for level in x.cat.categories])
            result = _labels(x, node).map({level: place for place, level in enumerate(levels, 1)})
        else:
            result = pd.to_numeric(x, errors="coerce") if _is_text(x) else _numbers(x, node)
        if (lost := result.isna() & x.notna()).any():
            raise ValueError(
                f"{node.text!r} has no number for {quoted(x[lost].unique())} in {counted(lost.sum())}. "
                "Recode those values, or compute the column beforehand."
            )
        return pd.Series(to_floats(result))

    def _transform(self, node: _Node) -> pd.DataFrame:
        from formulaic.transforms import poly, scale

        options = _options(node)
        x = _numbers(self.value(node.arguments[0]), node).to_numpy()
        transform = scale if node.head == "scale" else poly

        def learn() -> dict[str, Any]:
            observed, state = x[~np.isnan(x)], dict[str, Any]()
            if len(np.unique(observed)) <= (0 if options.get("raw") else options.get("degree", 0)):
                raise ValueError(
                    f"{node.text!r} needs more distinct values than the {len(np.unique(observed))} it has."
                )
            transform(observed, **options, _state=state)
            if transform is poly:
                return {key: [float(each[k]) for k in sorted(each)] for key, each in state.items()}
            # formulaic marks a step that is left out with None, which a model file cannot hold.
            neutral = {"center": 0.0, "scale": 1.0}
            return {key: neutral[key] if state[key] is None else float(state[key]) for key in neutral}

        return pd.DataFrame(np.asarray(transform(x, **options, _state=dict(self._learned(node, learn)))))


def _options(node: _Node) -> dict[str, Any]:
    """The constant arguments of scale() or poly(), by name."""
    known, positional = (["center", "scale"],) * 2 if node.head == "scale" else (["degree", "raw"], ["degree"])
    unnamed = (name for name in positional if name not in node.keywords)
    options: dict[str, Any] = {}
    for keyword, argument in zip(node.keywords[1:], node.arguments[1:], strict=True):
        name, value = keyword or next(unnamed, ""), {"T": True, "F": False}.get(argument.text, argument.value)
        if name not in known or name in options or not isinstance(value, bool | float):
            raise _unsupported(node.text)
        options[name] = value
    if node.keywords[0] not in ("", "x") or options.get("degree", 1) not in range(1, _MAX_DEGREE + 1):
        raise _unsupported(node.text)
    return options if node.head == "scale" else {**options, "degree": int(options.get("degree", 1))}


def _is_factor(x: pd.Series) -> bool:
    return isinstance(x.dtype, pd.CategoricalDtype)


def _is_text(x: pd.Series) -> bool:
    return pd.api.types.infer_dtype(x, skipna=True) == "string"


def _vector(value: pd.Series | pd.DataFrame, node: _Node) -> pd.Series:
    if value.ndim == 2 and value.shape[1] != 1:
        raise _unsupported(node.text, "on a matrix")
    return value.iloc[:, 0] if value.ndim == 2 else value


def _numbers(value: pd.Series | pd.DataFrame, node: _Node) -> pd.Series:
    # A column with nothing but missing values can have any type, here and in `_labels`.
    if (x := _vector(value, node)).isna().all():
        return pd.Series(np.nan, x.index)
    if not holds_numbers(x):
        raise _unsupported(node.text, f"on text, categories or dates such as {quoted(x.dropna().unique()[:2])}")
    return pd.Series(to_floats(x))


def _truth(x: pd.Series, node: _Node) -> pd.Series:
    numbers = _numbers(x, node)
    return (numbers != 0).astype("boolean").mask(numbers.isna())


def _label(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, float):
        # R tells levels apart by 15 digits.
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value)


def _labels(x: pd.Series, node: _Node) -> pd.Series:
    """The values as text, in which the integer 2 and the float 2.0 are the same."""
    if not (_is_factor(x) or _is_text(x) or holds_numbers(x) or x.isna().all()):
        raise _unsupported(node.text, f"on values such as {quoted(x.dropna().unique()[:2])}")
    return x.astype(object).map(_label, na_action="ignore").astype(object)


def _factor(x: pd.Series, node: _Node) -> pd.Series:
    labels = _labels(x, node)
    if _is_factor(x) and node.head == "as.factor":
        levels = x.cat.categories.tolist()
    else:
        levels = sorted(x.dropna().unique().tolist()) if holds_numbers(x) else observed_levels(x)
    return pd.Series(pd.Categorical(labels, list(dict.fromkeys(map(_label, levels)))))


def _compare(left: pd.Series, right: pd.Series, node: _Node) -> pd.Series:
    # The order of text depends on R's locale, so only its equality is offered.
    as_text = node.head in ("==", "!=") and (_is_factor(left) or _is_factor(right) or _are_text(left, right))
    left, right = ((_labels if as_text else _numbers)(each, node) for each in (left, right))
    missing = left.isna() | right.isna()
    return getattr(left[~missing], _COMPARISONS[node.head])(right[~missing]).astype("boolean").reindex(left.index)


def _are_text(*values: pd.Series) -> bool:
    return any(map(_is_text, values)) and all(_is_text(each) or each.isna().all() for each in values)


def _choose(test: pd.Series, yes: pd.Series, no: pd.Series, node: _Node) -> pd.Series:
    is_logical = all(pd.api.types.infer_dtype(each, skipna=True) == "boolean" for each in (yes, no))
    convert = _labels if _are_text(yes, no) else _truth if is_logical else _numbers
    return convert(yes, node).where(test.fillna(False).astype(bool), convert(no, node)).mask(test.isna())
