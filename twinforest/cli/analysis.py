"""From the options of `fit` and `compare` to the data of an analysis."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from twinforest import bridge
from twinforest.cli import columns as roles
from twinforest.cli.methods import OPTIONS, chosen_r, fit_parameters
from twinforest.core.messages import counted, quoted
from twinforest.core.results import AverageEffect
from twinforest.storage.data.file import DataFile


@dataclass(frozen=True)
class Analysis:
    source: str
    file: DataFile
    X: pd.DataFrame
    columns: dict[str, Any]
    """By the argument of `fit` that takes them. Each is a series, except that a propensity can be a number."""
    treated: Any
    event: Any
    """The value whose probability is the outcome, if its two values are labels or --event named one."""
    ids: pd.Series | None
    num_dropped: int

    def fit_arguments(self, estimator: Any) -> dict[str, Any]:
        arguments = {**self.columns, "treated": self.treated}
        if self.event is None:
            return arguments
        if "event" in fit_parameters(estimator):
            return {**arguments, "event": self.event}
        outcome = self.columns["y"]
        return {**arguments, "y": (outcome == self.event).astype(float).where(outcome.notna())}

    def with_event(self, average: AverageEffect | None) -> AverageEffect | None:
        return average if average is None or self.event is None else replace(average, event=self.event)

    @property
    def gaps(self) -> dict[str, int]:
        return {name: count for name, count in self.X.isna().sum().items() if count}

    @property
    def outcome(self) -> str:
        name = self.columns["y"].name
        return name if self.event is None else f"the probability that {name} is {self.event!r}"

    def describe(self) -> dict[str, Any]:
        return {
            "data": self.source,
            "rows": len(self.X),
            "dropped_rows": self.num_dropped,
            **{OPTIONS[argument]: getattr(column, "name", column) for argument, column in self.columns.items()},
            "event": self.event,
            "covariates": list(self.X.columns),
            "gaps": self.gaps,
        }

    def headline(self) -> str:
        parts = [counted(len(self.X)), counted(self.X.shape[1], "covariate")]
        if "clusters" in self.columns:
            parts.append(counted(self.columns["clusters"].nunique(), "cluster"))
        if self.num_dropped:
            parts.append(f"{counted(self.num_dropped)} with missing values dropped")
        return f"{self.source}: effect of {self.columns['w'].name} on {self.outcome} ({', '.join(parts)})"

    def covariates_line(self) -> str:
        gaps = self.gaps
        return "Covariates: " + ", ".join(
            f"{name} ({gaps[name]:,} missing)" if name in gaps else name for name in self.X
        )

    @contextmanager
    def messages_in_own_terms(self) -> Iterator[None]:
        """Let the library's errors name the options and columns that filled its arguments."""
        try:
            yield
        except ValueError as error:
            argument, _, rest = str(error).partition(" ")
            if argument not in self.columns:
                raise
            column = self.columns[argument]
            raise ValueError(f"--{OPTIONS[argument]} {getattr(column, 'name', column)!r} {rest}") from error


def load_analysis(arguments: Namespace, estimator: Any) -> Analysis:
    names = {argument: getattr(arguments, OPTIONS[argument]) for argument in ("y", "w", "clusters", "sample_weight")}
    if arguments.example:
        example = bridge.load_example(arguments.example, chosen_r(arguments))
        data, offered = DataFile(example.table), example.covariates
        defaults = {"y": example.outcome, "w": example.treatment, "clusters": example.cluster}
        names = {argument: name or defaults.get(argument) for argument, name in names.items()}
    elif names["y"] is None or names["w"] is None:
        raise ValueError("A data file needs --outcome and --treatment to name its columns.")
    else:
        data = roles.open_data(arguments)
        offered = list(data.table.columns)

    columns = _role_columns(data, {argument: name for argument, name in names.items() if name}, arguments.propensity)
    for argument in columns.keys() - fit_parameters(estimator):
        raise ValueError(f"--method {arguments.method} cannot use --{OPTIONS[argument]}.")
    ids = None if arguments.id is None else data.text(roles.find_column(data.table, arguments.id, "--id"))
    taken = [column.name for column in (*columns.values(), ids) if isinstance(column, pd.Series)]
    X = _covariates(data, arguments, [name for name in offered if name not in taken], taken[:2])

    kept: Any = slice(None)
    # Under match_r, BART drops rows with missing covariates as dbarts does, and the results must say so.
    if arguments.drop_missing or (estimator._accepts_missing and not estimator._uses_gaps_in(0)):
        kept = roles.complete_rows(X, columns.values() if arguments.drop_missing else [], estimator)
    columns = {name: column[kept] if isinstance(column, pd.Series) else column for name, column in columns.items()}
    return Analysis(
        arguments.example or arguments.file.name,
        data,
        X[kept],
        columns,
        roles.choose_treated(data, columns["w"], arguments.treated),
        roles.choose_event(data, columns["y"], arguments.event),
        None if ids is None else ids[kept],
        len(X) - len(columns["y"]),
    )


def _role_columns(data: DataFile, names: dict[str, str], propensity: str | None) -> dict[str, Any]:
    def treatment(name: str) -> pd.Series:
        is_labelled = isinstance(data.table[name].dtype, pd.CategoricalDtype)
        return data.table[name] if is_labelled else data.numbers(name)

    readers = {"y": lambda name: roles.read_outcome(data, name), "w": treatment, "clusters": data.labels}
    columns = {
        argument: readers.get(argument, data.numbers)(roles.find_column(data.table, name, f"--{OPTIONS[argument]}"))
        for argument, name in names.items()
    }
    if propensity is not None:
        columns["w_hat"] = roles.read_propensity(data, propensity)
    used = [column.name for column in columns.values() if isinstance(column, pd.Series)]
    if len(set(used)) < len(used):
        raise ValueError(f"One column cannot have two roles, but they are {quoted(used)}.")
    return columns


def _covariates(
    data: DataFile, arguments: Namespace, others: list[str], outcome_and_treatment: list[str]
) -> pd.DataFrame:
    """`others` are the columns without a role."""
    excluded = roles.find_columns(data.table.loc[:, ~data.table.columns.duplicated()], arguments.exclude, "--exclude")
    wanted = roles.find_columns(data.table, arguments.covariates, "--covariates") if arguments.covariates else others
    names = roles.find_columns(data.table, [name for name in wanted if name not in excluded], "--covariates")
    if leaked := [name for name in names if name in outcome_and_treatment]:
        raise ValueError(f"--covariates includes {quoted(leaked)}, which is the outcome or the treatment.")
    X = data.table[names]
    categorical = roles.find_columns(X, arguments.categorical, "--categorical")
    X = X.assign(**{name: data.labels(name).astype("category") for name in categorical})
    roles.refuse_mixed_spellings(X)
    if not (arguments.covariates or arguments.example):
        roles.refuse_identifiers(X)
    return X
