"""`twinforest fit`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from twinforest.cli.analysis import Analysis, average_options, build_estimator, load_analysis, prepare_folder
from twinforest.cli.terminal import print_table, print_text, to_json
from twinforest.core.export import write_csv, write_text
from twinforest.core.results import AverageEffect
from twinforest.core.summary import QUANTILES, summarise

_MOST_IMPORTANT_SHOWN = 5


def run(arguments: Namespace) -> int:
    analysis = load_analysis(arguments)
    estimator = build_estimator(arguments, analysis)
    options = average_options(arguments, estimator)
    prepare_folder(arguments.out)
    with analysis.messages_in_own_terms():
        estimator.fit(analysis.X, **analysis.fit_arguments)
        # Each result is written as soon as it exists, so that a later one that cannot be had does not lose it.
        if arguments.out:
            estimator.save(arguments.out / "model.twinforest")
        effects = estimator.estimate()
        if arguments.out:
            write_csv(effects.rename_axis("row").reset_index(), arguments.out / "effects.csv")
        average = (
            estimator.average_treatment_effect(**options) if hasattr(estimator, "average_treatment_effect") else None
        )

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
    }
    if arguments.out:
        from twinforest.cli.report import fit_page

        write_text(to_json(result) + "\n", arguments.out / "summary.json")
        fit_page(estimator, summarise(estimator, **options), analysis.headline()).save(arguments.out / "report.html")
    if arguments.json:
        print(to_json(result))
    else:
        _print_result(result, analysis, average)
    return 0


def _print_result(result: dict[str, Any], analysis: Analysis, average: AverageEffect | None) -> None:
    print_text(analysis.headline())
    print_text(f"Covariates: {', '.join(result['covariates'])}")
    print_text(f"Method: {result['method']}" + ("" if result["seed"] is None else f", seed {result['seed']}"))
    print_text(f"\n{average or 'This method gives no average effect.'}\n")
    print_table(["", *result["effect_quantiles"]], [["per-row effects", *result["effect_quantiles"].values()]])
    if result["variable_importance"]:
        print_table(["covariate", "importance"], list(result["variable_importance"].items())[:_MOST_IMPORTANT_SHOWN])
    for departure in result["departures"]:
        print_text(f"Departure from R, {departure!r}: {departure.explanation}")
