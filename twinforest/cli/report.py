"""The report of `twinforest fit`: what the command adds to the fit's own, and the commands that repeat it."""

import shlex
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.cli.analysis import Analysis
from twinforest.cli.columns import find_columns
from twinforest.cli.methods import average_options
from twinforest.cli.parser import REPORT_OPTIONS, build_parser
from twinforest.core.messages import counted
from twinforest.core.vectors import holds_numbers
from twinforest.estimators.shared.report_steps import Question, ReportSteps, check_question
from twinforest.reporting import commands
from twinforest.reporting.commands import r_literal
from twinforest.reporting.report import Report

_ROLES = {"clusters": "Clusters", "sample_weight": "Weights", "w_hat": "Known propensity"}


def ask(arguments: Namespace, analysis: Analysis, estimator: Any) -> Question:
    """Check the report's options, before the fit takes its time."""
    groups, covariates = (
        names and find_columns(analysis.X, names, option)
        for names, option in ((arguments.groups, "--groups"), (arguments.policy_covariates, "--policy-covariates"))
    )
    outcome, treatment = (analysis.columns[name].name for name in "yw")
    options = average_options(arguments, estimator)
    question = Question(outcome, treatment, options, groups, None, arguments.cost, bool(arguments.minimize), covariates)
    check_question(estimator, question)
    return question


def write_up(fit: Any, question: Question, analysis: Analysis, arguments: Namespace) -> Report:
    outcome, clusters = analysis.outcome, analysis.columns.get("clusters")
    roles = {_ROLES[role]: getattr(each, "name", each) for role, each in analysis.columns.items() if role in _ROLES}
    dropped = f" ({counted(analysis.num_dropped)} with missing values dropped)" * bool(analysis.num_dropped)
    known = {
        "title": f"The effect of {question.treatment} on {outcome}",
        "source": analysis.source,
        "dropped": dropped,
        "outcome": outcome,
        "roles": roles | ({} if clusters is None else {"Clusters": f"{clusters.name} ({clusters.nunique():,})"}),
        "commands": _commands(fit, question, analysis, arguments),
        # The list grows while the steps run, and has the library's advice in the command's terms.
        "warnings": arguments.warnings,
    }
    return ReportSteps(fit, question, known).run()


def _commands(fit: Any, question: Question, analysis: Analysis, arguments: Namespace) -> dict[str, str]:
    given = vars(arguments) | ({} if fit.seed_ is None else {"seed": fit.seed_})
    found = {"In twinforest": _command_line("fit", given)}
    if arguments.method == "forest":
        reading = _r_reading(fit, analysis, arguments) or commands.ENCODED_DATA
        found["In R"] = reading + commands.grf_code(fit, question.average_options)
    if fit._stored_as not in commands.WITHOUT_TWINS:
        shared = {name: value for name, value in given.items() if name not in (*REPORT_OPTIONS, "out")}
        found["In both, with a comparison of the numbers"] = _command_line("compare", shared)
    return found


def _command_line(command: str, given: dict[str, Any]) -> str:
    words = ["twinforest", command, *([str(given["file"])] if given["file"] else [])]
    for name, default in vars(build_parser().parse_args(["fit", "file"])).items():
        value, option = given.get(name, default), f"--{name.replace('_', '-')}"
        if value == default or name in ("file", "json"):
            continue
        if isinstance(value, bool):
            words.append(option if value else f"--no-{option[2:]}")
        elif name == "set":
            words += [word for setting, chosen in value for word in (option, f"{setting}={chosen!r}")]
        elif isinstance(value, list):
            words += [option, *value]
        else:
            words += [f"{option}={value}"] if str(value).startswith("-") else [option, str(value)]
    return shlex.join(words)


def _r_reading(fit: Any, analysis: Analysis, arguments: Namespace) -> str | None:
    """The lines that give R the fit's very data, or None unless `read.csv` can read the file and it has no dates."""
    positions, schema = analysis.file.plain_positions, fit._sample.schema
    if positions is None or any(column.dates for column in schema.columns):
        return None

    def text(name: str) -> str:
        return f"data[[{positions[name] + 1}]]"

    def numbers(name: str) -> str:
        is_logical = pd.api.types.infer_dtype(analysis.file.table[name]) == "boolean"
        return f"as.numeric(as.logical(toupper({text(name)})))" if is_logical else f"as.numeric({text(name)})"

    def equals(name: str, value: Any) -> str:
        return f"1 * ({text(name) if isinstance(value, str) else numbers(name)} == {r_literal(value)})"

    columns, task = analysis.columns, fit._fitted.forest.spec.task
    y, w = columns["y"].name, columns["w"].name
    is_recoded = not (holds_numbers(columns["w"]) and np.array_equal(columns["w"], task.w))
    variables = {
        "Y": numbers(y) if analysis.event is None else equals(y, analysis.event),
        "W": equals(w, fit.treated_) if is_recoded else numbers(w),
    }
    for role, variable in (("sample_weight", "sample.weights"), ("w_hat", "W.hat")):
        if (each := columns.get(role)) is not None:
            variables[variable] = numbers(each.name) if isinstance(each, pd.Series) else r_literal(each)
    if (clusters := columns.get("clusters")) is not None:
        labels = numbers(clusters.name) if holds_numbers(clusters) else text(clusters.name)
        variables["clusters"] = f'match({labels}, sort(unique({labels}), method = "radix"))'
    encoded = [
        f"  {r_literal(name)} = {numbers(column.name) if level is None else equals(column.name, level)}"
        for column in schema.columns
        for name, level in zip(column.encoded_names, column.indicated or [None], strict=False)
    ]
    options = 'colClasses = "character", na.strings = c("", "NA"), encoding = "UTF-8"'
    lines = [f"data <- read.csv({r_literal(str(arguments.file))}, {options})", "data[] <- lapply(data, trimws)"]
    if analysis.num_dropped:
        needed = [positions[each.name] + 1 for each in columns.values() if isinstance(each, pd.Series)]
        lines.append(f"data <- data[complete.cases(data[{r_literal(needed)}]), ]")
    lines += ["X <- cbind(\n" + ",\n".join(encoded) + "\n)", *(f"{name} <- {code}" for name, code in variables.items())]
    return "".join(f"{line}\n" for line in lines)
