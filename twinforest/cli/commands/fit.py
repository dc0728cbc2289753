"""`twinforest fit`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import pandas as pd

from twinforest.cli.analysis import Analysis, build_estimator, load_analysis, prepare_folder
from twinforest.cli.terminal import print_table, print_text, to_json
from twinforest.core.export import write_csv, write_text
from twinforest.core.results import AverageEffect

_QUANTILES = {"smallest": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "largest": 1}
_MOST_IMPORTANT_SHOWN = 5


def run(arguments: Namespace) -> int:
    analysis = load_analysis(arguments)
    estimator = build_estimator(arguments, analysis)
    prepare_folder(arguments.out)
    with analysis.messages_in_own_terms():
        estimator.fit(analysis.X, **analysis.fit_arguments)
        effects = estimator.estimate()
        if arguments.out:
            # These are written first, so that an average that cannot be estimated does not lose them.
            write_csv(effects.rename_axis("row").reset_index(), arguments.out / "effects.csv")
        average = estimator.average_treatment_effect(target_sample=arguments.target_sample)

    result = {
        **analysis.describe(),
        "method": arguments.method,
        "seed": estimator.seed_,
        "average_effect": asdict(average),
        "effect_quantiles": {name: effects["estimate"].quantile(share) for name, share in _QUANTILES.items()},
        "variable_importance": _importance(estimator).to_dict(),
        "departures": average.departures,
    }
    if arguments.out:
        write_text(to_json(result) + "\n", arguments.out / "summary.json")
    if arguments.json:
        print(to_json(result))
    else:
        _print_result(result, analysis, average)
    return 0


def _importance(estimator: Any) -> pd.Series:
    return estimator.variable_importance().sort_values(ascending=False, kind="stable")


def _print_result(result: dict[str, Any], analysis: Analysis, average: AverageEffect) -> None:
    print_text(analysis.headline())
    print_text(f"Covariates: {', '.join(result['covariates'])}")
    print_text(f"Method: {result['method']}, seed {result['seed']}\n\n{average}\n")
    print_table(["", *result["effect_quantiles"]], [["per-row effects", *result["effect_quantiles"].values()]])
    print_table(["covariate", "importance"], list(result["variable_importance"].items())[:_MOST_IMPORTANT_SHOWN])
    for departure in average.departures:
        print_text(f"Departure from R, {departure!r}: {departure.explanation}")
