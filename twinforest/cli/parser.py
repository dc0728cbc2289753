"""The command's options."""

import argparse
import ast
from pathlib import Path
from typing import Any

from twinforest import __version__
from twinforest.estimators.names import METHODS

REPORT_OPTIONS = ("groups", "cost", "minimize", "policy_covariates", "export")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="twinforest",
        description="Heterogeneous treatment effects with R's numbers, and a way to check them against R.",
        epilog="Exit status: 0 fine, 1 a check disagreed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"twinforest {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    fit = _command(commands, "fit", "estimate treatment effects")
    _add_analysis_options(fit)
    _add_report_options(fit)
    compare = _command(commands, "compare", "fit natively and in R with the same seed, and compare the numbers")
    _add_analysis_options(compare)
    _add_settings_option(compare, "--r-set", "a setting for R's side only, to see what it changes")

    port = _command(commands, "port", "run an R script and its port to Python, and find where they first differ")
    port.add_argument("r_script", type=Path, metavar="OLD.R")
    port.add_argument("python_script", type=Path, metavar="NEW.py")
    pair = "pair an R variable with a Python variable or expression, such as 'rows=rows+1'"
    port.add_argument("--pair", action="append", type=_pair, default=[], metavar="R=PYTHON", help=pair)
    port.add_argument("--skip", action="extend", nargs="+", default=[], metavar="NAME", help="R variables to leave out")
    port.add_argument("--tolerance", type=float, default=1e-9, help="as a share of the values; default: %(default)s")
    recording = port.add_mutually_exclusive_group()
    recording.add_argument("--record", type=Path, metavar="FILE", help="keep R's side in this file")
    recording.add_argument("--recorded", type=Path, metavar="FILE", help="use that file, and do not run R")
    port.add_argument("--packages", nargs="+", default=[], metavar="NAME", help="R packages to add from conda-forge")
    port.add_argument("--out", type=Path, metavar="DIR", help="write a page and the results to this folder")
    _add_r_options(port)

    predict = _command(commands, "predict", "score new rows with a saved model")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model file, its folder, or a grf forest's .rds")
    predict.add_argument("file", type=Path, metavar="FILE")
    predict.add_argument("--level", type=float, default=0.95)
    predict.add_argument("--out", type=Path, metavar="CSV", help="default: print it")
    predict.add_argument("--propensity", metavar="E", help="a column or a number, if the model needs one")
    _add_file_options(predict)

    study = _command(commands, "study", "run or resume the simulation study that a TOML file describes")
    study.add_argument("file", type=Path, metavar="FILE.toml")
    study.add_argument("--out", type=Path, metavar="DIR", help="default: FILE-results, beside the file")
    study.add_argument("--retry-failed", action="store_true", help="run the stored failures again")
    study.add_argument(
        "--rerun",
        nargs="*",
        metavar="NAME",
        help="replace the stored results of what changed, or of these designs and estimators",
    )
    study.add_argument("--trust", nargs="+", default=[], metavar="NAME", help="keep their stored results unchecked")
    _add_worker_options(study)

    reproduce = _command(commands, "reproduce", "run or resume the published study of forests, k-NN and BART")
    parts = ["table1", "table2", "table3", "figure3", "figure4", "welfare", "robinson", "all"]
    reproduce.add_argument("parts", nargs="+", choices=parts)
    reproduce.add_argument("--quick", action="store_true", help="few replications; about two minutes for all")
    reproduce.add_argument("--data", type=Path, metavar="FILE", help="welfare.rda; default: download it")
    reproduce.add_argument("--seed", type=int, default=0, metavar="N")
    reproduce.add_argument("--out", type=Path, default=Path("reproduction"), metavar="DIR", help="default: %(default)s")
    _add_worker_options(reproduce)

    r = _command(commands, "r", "install R or packages for it, or show which R is in use")
    r.add_argument("action", choices=["install", "status"])
    r.add_argument("packages", nargs="*", metavar="NAME", help="R packages to add from conda-forge, or NAME=VERSION")
    _add_r_options(r)
    return parser


def _command(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _add_analysis_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", type=Path, metavar="FILE", help="CSV, Excel, Parquet, Stata, SPSS, SAS or R")
    source.add_argument("--example", metavar="NAME", help="schoolrct or attentionrct, read from R's grf")
    columns = parser.add_argument_group("columns")
    columns.add_argument("--outcome", metavar="Y")
    columns.add_argument("--treatment", metavar="W")
    columns.add_argument("--covariates", nargs="+", metavar="X", help="default: all other columns")
    columns.add_argument("--exclude", nargs="+", default=[], metavar="X", help="columns that are not covariates")
    columns.add_argument("--cluster", metavar="C")
    columns.add_argument("--weights", metavar="COLUMN", help="sampling weights")
    columns.add_argument("--propensity", metavar="E", help="the known chance of treatment: a column or a number")
    columns.add_argument("--treated", metavar="VALUE", help="the treated value of a two-valued treatment")
    columns.add_argument("--event", metavar="VALUE", help="the value of a two-valued outcome whose chance is modelled")
    columns.add_argument("--categorical", nargs="+", default=[], metavar="X", help="covariates to use as categories")
    _add_file_options(parser)
    model = parser.add_argument_group("model")
    model.add_argument("--method", choices=list(METHODS), default="forest")
    model.add_argument("--seed", type=int, metavar="N", help="default: a fresh one, which is printed")
    model.add_argument("--num-trees", type=int, metavar="N")
    model.add_argument("--threads", type=int, metavar="N", help="default: all cores")
    model.add_argument("--match-r", action="store_true", help="give R's numbers even where R is wrong")
    model.add_argument("--target-sample", choices=["all", "treated", "control", "overlap"], help="default: all")
    averages = ["AIPW", "TMLE", "posterior", "jackknife"]
    model.add_argument("--average-method", choices=averages, help="default: AIPW, which is doubly robust")
    _add_settings_option(model, "--set", "any setting of the estimator, such as min_node_size=10")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the results to this folder")
    _add_r_options(parser)


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    report = parser.add_argument_group("the report that --out writes")
    report.add_argument("--groups", nargs="+", metavar="X", help="default: the three covariates that matter most")
    report.add_argument("--cost", type=float, metavar="C", help="seek a policy, if treating costs this much outcome")
    report.add_argument("--minimize", action="store_true", default=None, help="a lower outcome is better")
    report.add_argument("--policy-covariates", nargs="+", metavar="X", help="those that it may use; default: all")
    report.add_argument("--export", type=Path, metavar="DIR", help="also write its tables and figures to this folder")


def _add_worker_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="processes; default: all cores")
    where.add_argument("--dask", metavar="ADDRESS", help="run on the Dask cluster whose scheduler has this address")


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    file = parser.add_argument_group("file")
    file.add_argument("--id", metavar="COLUMN", help="carry this column into the results, and not into the model")
    file.add_argument("--drop-missing", action="store_true", help="leave out the rows whose gaps the method cannot use")
    file.add_argument("--table", metavar="NAME", help="the sheet or data frame, in a file that holds several")
    file.add_argument("--encoding", metavar="NAME", help="default: whichever of UTF-8, UTF-16 and Windows-1252 fits")
    file.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="default: what the numbers show")
    file.add_argument("--no-value-labels", dest="value_labels", action="store_false", help="use the codes behind them")


def _add_settings_option(parser: Any, name: str, purpose: str) -> None:
    parser.add_argument(name, action="append", type=_setting, default=[], metavar="NAME=VALUE", help=purpose)


def _add_r_options(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_argument_group("R").add_mutually_exclusive_group()
    choice.add_argument("--grf-version", metavar="VERSION", help="install and use this grf")
    choice.add_argument("--r-home", metavar="DIR", help="use your own R; what `R RHOME` prints")


def _pair(text: str) -> tuple[str, str]:
    in_r, equals, in_python = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} must look like tau.hat=effects")
    return in_r, in_python


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} must look like min_node_size=10")
    name = name.strip().replace("-", "_").replace(".", "_")
    try:
        return name, ast.literal_eval(value.capitalize() if value.lower() in ("true", "false", "none") else value)
    except (ValueError, SyntaxError):
        return name, value
