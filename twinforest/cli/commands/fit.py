"""`twinforest fit`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from twinforest.cli.analysis import Analysis, load_analysis
from twinforest.cli.columns import with_row_labels
from twinforest.cli.methods import average_options, build_estimator
from twinforest.cli.outputs import prepare_folder, refuse_overwriting
from twinforest.cli.parser import REPORT_OPTIONS
from twinforest.cli.terminal import print_table, print_text, to_json
from twinforest.core.export import replacing_together, write_csv, write_text
from twinforest.core.results import AverageEffect
from twinforest.reporting.summary import QUANTILES

MODEL, EFFECTS, SUMMARY, REPORT = FILES = "model.twinforest", "effects.csv", "summary.json", "report.html"
_MOST_IMPORTANT_SHOWN = 5


def run(arguments: Namespace) -> int:
    estimator = build_estimator(arguments)
    options = average_options(arguments, estimator)
    analysis = load_analysis(arguments, estimator)
    if arguments.out:
        from twinforest.cli import report  # matplotlib is slow to import.

        question = report.ask(arguments, analysis, estimator)
    elif given := [name for name in REPORT_OPTIONS if getattr(arguments, name) is not None]:
        raise ValueError(f"--{given[0].replace('_', '-')} is for the report, so it needs --out.")
    prepare_folder(arguments.out, FILES, [arguments.file])
    prepare_folder(arguments.export)
    with analysis.messages_in_own_terms():
        estimator.fit(analysis.X, **analysis.fit_arguments(estimator))
        effects = estimator.estimate()
        has_average = hasattr(estimator, "average_treatment_effect")
        average = analysis.with_event(estimator.average_treatment_effect(**options) if has_average else None)

    has_importance = hasattr(estimator, "variable_importance")
    result = {
        **analysis.describe(),
        "method": arguments.method,
        "seed": estimator.seed_,
        "average_effect": average and asdict(average),
        "effect_quantiles": {name: effects["estimate"].quantile(share) for name, share in QUANTILES.items()},
        "variable_importance": estimator.variable_importance().sort_values(ascending=False, kind="stable").to_dict()
        if has_importance
        else {},
        "departures": estimator.departures_ if average is None else average.departures,
        "warnings": arguments.warnings,
    }
    if arguments.out:
        # The report is made first, so that a warning which that raises reaches both files.
        found = report.write_up(estimator, question, analysis, arguments)
        if arguments.export:
            exported = [arguments.export / f"{name}.csv" for name in found.tables]
            refuse_overwriting(exported, [arguments.file], "--export")
            found.export(arguments.export)
        with replacing_together(arguments.out) as folder:
            estimator.save(folder / MODEL)
            write_csv(with_row_labels(effects, analysis.ids), folder / EFFECTS)
            write_text(to_json(result) + "\n", folder / SUMMARY)
            write_text(found.html, folder / REPORT)
    if arguments.json:
        print(to_json(result))
    else:
        _print_result(result, analysis, average)
    return 0


def _print_result(result: dict[str, Any], analysis: Analysis, average: AverageEffect | None) -> None:
    print_text(analysis.headline())
    print_text(analysis.covariates_line())
    print_text(f"Method: {result['method']}" + ("" if result["seed"] is None else f", seed {result['seed']}"))
    print_text(f"\n{average or 'This method gives no average effect.'}\n")
    print_table(["", *result["effect_quantiles"]], [["per-row effects", *result["effect_quantiles"].values()]])
    if result["variable_importance"]:
        print_table(["covariate", "importance"], list(result["variable_importance"].items())[:_MOST_IMPORTANT_SHOWN])
    for departure in result["departures"]:
        print_text(departure.notice)
