"""From the options of `fit` and `compare` to data and an estimator."""

import inspect
import os
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from twinforest import bridge, native
from twinforest.bridge.runtime import R_PYTHON_VARIABLE
from twinforest.cli.files import find_column, read_table, refuse_mixed_spellings
from twinforest.core.messages import counted, quoted
from twinforest.core.methods import METHODS

# The option that fills each argument of `fit`.
_OPTIONS = {"y": "outcome", "w": "treatment", "clusters": "cluster", "sample_weight": "weights"}


@dataclass(frozen=True)
class Analysis:
    source: str
    X: pd.DataFrame
    columns: dict[str, pd.Series]
    """By the argument of `fit` that takes them."""
    treated: Any

    @property
    def fit_arguments(self) -> dict[str, Any]:
        return {**self.columns, "treated": self.treated}

    def describe(self) -> dict[str, Any]:
        roles = {_OPTIONS[argument]: column.name for argument, column in self.columns.items()}
        return {"data": self.source, "rows": len(self.X), **roles, "covariates": list(self.X.columns)}

    def headline(self) -> str:
        parts = [counted(len(self.X)), counted(self.X.shape[1], "covariate")]
        if "clusters" in self.columns:
            parts.append(counted(self.columns["clusters"].nunique(), "cluster"))
        effect = f"effect of {self.columns['w'].name} on {self.columns['y'].name}"
        return f"{self.source}: {effect} ({', '.join(parts)})"

    @contextmanager
    def messages_in_own_terms(self) -> Iterator[None]:
        """Let the library's errors speak of options and columns instead of arguments."""
        try:
            yield
        except ValueError as error:
            message = str(error)
            for argument, column in self.columns.items():
                if message.startswith(f"{argument} "):
                    message = f"--{_OPTIONS[argument]} {column.name!r}{message.removeprefix(argument)}"
            message = re.sub(r"\btreated=", "--treated ", message).replace("target_sample=", "--target-sample ")
            message = message.replace("make it categorical", "list it after --categorical")
            raise ValueError(message.replace("Leave it out,", "Leave it out with --covariates,")) from error


def chosen_r(arguments: Namespace) -> bridge.R:
    if arguments.r_home:
        return bridge.R(home=arguments.r_home, python=os.environ.get(R_PYTHON_VARIABLE) or None)
    return bridge.R(grf_version=arguments.grf_version) if arguments.grf_version else bridge.R.from_environment()


def load_analysis(arguments: Namespace) -> Analysis:
    names = {argument: getattr(arguments, option) for argument, option in _OPTIONS.items()}
    if arguments.example:
        example = bridge.load_example(arguments.example, chosen_r(arguments))
        table, offered = example.table, example.covariates
        defaults = {"y": example.outcome, "w": example.treatment, "clusters": example.cluster}
        names = {argument: name or defaults.get(argument) for argument, name in names.items()}
    elif names["y"] is None or names["w"] is None:
        raise ValueError("A data file needs --outcome and --treatment to name its columns.")
    else:
        table = read_table(arguments.file, arguments.table)
        offered = list(table.columns)

    roles = {argument: find_column(table, name, f"--{_OPTIONS[argument]}") for argument, name in names.items() if name}
    if len(set(roles.values())) < len(roles):
        raise ValueError(f"One column cannot have two roles, but they are {quoted(roles.values())}.")
    wanted = arguments.covariates or [name for name in offered if name not in roles.values()]
    covariates = _find_columns(table, wanted, "--covariates")
    if leaked := [name for name in covariates if name in (roles["y"], roles["w"])]:
        raise ValueError(f"--covariates includes {quoted(leaked)}, which is the outcome or the treatment.")
    categorical = _find_columns(table[covariates], arguments.categorical, "--categorical")
    X = table[covariates].astype(dict.fromkeys(categorical, "category"))
    refuse_mixed_spellings(X, X.columns.unique())
    columns = {argument: table[name] for argument, name in roles.items()}
    return Analysis(
        arguments.example or arguments.file.name, X, columns, _treated_value(arguments.treated, columns["w"])
    )


def build_estimator(arguments: Namespace, analysis: Analysis) -> Any:
    estimator = getattr(native, METHODS[arguments.method])()
    offered = estimator.get_params()
    spellings = {
        "seed": (arguments.seed, ["seed"]),
        "num-trees": (arguments.num_trees, ["num_trees", "n_trees"]),
        "threads": (arguments.threads, ["num_threads", "n_threads"]),
        "match-r": (arguments.match_r or None, ["match_r"]),
    }
    for option, (value, names) in spellings.items():
        if value is not None and (option != "seed" or "seed" in offered):  # A method without chance needs none.
            name = next((name for name in names if name in offered), None)
            if name is None:
                raise ValueError(f"--method {arguments.method} has no use for --{option}.")
            estimator.set_params(**{name: value})
    for argument in analysis.columns.keys() - inspect.signature(estimator.fit).parameters.keys():
        raise ValueError(f"--method {arguments.method} cannot use --{_OPTIONS[argument]}.")
    return estimator.set_params(**dict(arguments.set))


def average_options(arguments: Namespace, estimator: Any) -> dict[str, str]:
    if arguments.target_sample is None:
        return {}
    if not hasattr(estimator, "average_treatment_effect"):
        raise ValueError(f"--method {arguments.method} has no use for --target-sample.")
    return {"target_sample": arguments.target_sample}


def prepare_folder(folder: Path | None) -> None:
    """Fail before the fit, not after it."""
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise ValueError(f"--out {str(folder)!r} is not writable.")


def _find_columns(table: pd.DataFrame, names: list[str], option: str) -> list[str]:
    """Names may also come as one list with commas."""
    parts = [part for name in names for part in ([name] if name in table.columns else name.split(",")) if part]
    return [find_column(table, part, option) for part in parts]


def _treated_value(text: str | None, treatment: pd.Series) -> Any:
    if text is None:
        return None
    for value in treatment.dropna().unique().tolist():
        if text.strip().casefold() in (str(value).casefold(), str(value).removesuffix(".0")):
            return value
    return text
