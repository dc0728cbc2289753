"""`twinforest compare`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import pandas as pd

from twinforest import bridge
from twinforest.cli.analysis import average_options, build_estimator, chosen_r, load_analysis, prepare_folder
from twinforest.cli.terminal import print_table, print_text, to_json
from twinforest.core.export import write_csv, write_text
from twinforest.validation.comparison import Comparison, Side, compare
from twinforest.validation.twins import r_twin

DISAGREED = 1


def run(arguments: Namespace) -> int:
    analysis = load_analysis(arguments)
    estimator = build_estimator(arguments, analysis)
    r = chosen_r(arguments)
    reference = r_twin(estimator, **{"r": r, **dict(arguments.r_set)})
    prepare_folder(arguments.out)
    with analysis.messages_in_own_terms():
        comparison = compare(
            estimator,
            analysis.X,
            reference=reference,
            average_options=average_options(arguments, estimator),
            **analysis.fit_arguments,
        )

    result = {
        **analysis.describe(),
        "method": arguments.method,
        "versions": bridge.versions(r),
        **_describe(comparison),
    }
    if arguments.out:
        write_text(to_json(result) + "\n", arguments.out / "comparison.json")
        write_csv(_effects_side_by_side(comparison), arguments.out / "comparison.csv")
        comparison.to_html(arguments.out / "comparison.html", analysis.headline(), ("twinforest", "R"))
    if arguments.json:
        print(to_json(result))
    else:
        print_text(analysis.headline())
        _print_comparison(result, comparison)
    return 0 if comparison.agrees else DISAGREED


def _describe(comparison: Comparison) -> dict[str, Any]:
    def side(side: Side) -> dict[str, Any]:
        return {"seconds": side.seconds, "average_effect": side.average and asdict(side.average)}

    return {
        "seed": getattr(comparison.ours.fit, "seed_", None),
        "native": side(comparison.ours),
        "r": side(comparison.reference),
        "differences": comparison.table.to_dict("index"),
        "not_compared": comparison.not_compared,
        "agrees": comparison.agrees,
        "first_difference": comparison.first_difference,
        "departures": comparison.departures,
        "explained_by_departures": comparison.explained_by_departures,
        "verdict": comparison.verdict,
    }


def _effects_side_by_side(comparison: Comparison) -> pd.DataFrame:
    columns = {
        f"{label}_{name}": side.readings.quantities[name].values
        for name in ("effects", "variances")
        for label, side in (("native", comparison.ours), ("r", comparison.reference))
        if name in side.readings.quantities
    }
    return pd.DataFrame(columns).rename_axis("row").reset_index()


def _print_comparison(result: dict[str, Any], comparison: Comparison) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    print_text(f"Method: {result['method']}, seed {result['seed']}; {versions}\n")
    sides = (comparison.ours, comparison.reference)
    print_table(
        ["", "twinforest", "R"],
        [
            ["average effect", *(side.average and f"{side.average.estimate:.10g}" for side in sides)],
            ["standard error", *(side.average and f"{side.average.std_error:.10g}" for side in sides)],
            ["seconds to fit", *(f"{side.seconds:.2f}" for side in sides)],
        ],
    )
    for title, table in (("", comparison.table), ("with --match-r", comparison.table_without_departures)):
        if table is not None:
            rows = [
                (name, f"{found:.2g}", f"{allowed:.2g}", agrees) for name, found, allowed, agrees in table.itertuples()
            ]
            print_table([title, "largest difference", "allowed", "agrees"], rows)
    print_text(comparison.verdict.replace("match_r=True", "--match-r"))
