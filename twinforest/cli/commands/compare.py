"""`twinforest compare`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import pandas as pd

from twinforest import bridge
from twinforest.cli.analysis import Analysis, load_analysis
from twinforest.cli.columns import with_row_labels
from twinforest.cli.methods import average_options, build_estimator, chosen_r
from twinforest.cli.outputs import prepare_folder
from twinforest.cli.terminal import print_table, print_text, to_json
from twinforest.core.export import replacing_together, write_csv, write_text
from twinforest.validation.comparison import Comparison, Side, compare
from twinforest.validation.reading import compare_reading
from twinforest.validation.twins import r_twin

DISAGREED = 1
RESULT, EFFECTS, REPORT = FILES = "comparison.json", "comparison.csv", "comparison.html"


def run(arguments: Namespace) -> int:
    estimator, r = build_estimator(arguments), chosen_r(arguments)
    options, reference = average_options(arguments, estimator), r_twin(estimator, **{"r": r, **dict(arguments.r_set)})
    analysis = load_analysis(arguments, estimator)
    prepare_folder(arguments.out, FILES, [arguments.file])
    used = [*analysis.X.columns, *(each.name for each in analysis.columns.values() if isinstance(each, pd.Series))]
    labels = [
        *analysis.X.select_dtypes("category"),
        *([analysis.columns["clusters"].name] if arguments.cluster else []),
    ]
    reading = arguments.file and compare_reading(arguments.file, analysis.file, used, labels, r)
    with analysis.messages_in_own_terms():
        data = analysis.fit_arguments(estimator)
        comparison = compare(estimator, analysis.X, reference=reference, average_options=options, **data)
    comparison = comparison.after(reading) if reading else comparison

    result = {
        **analysis.describe(),
        "method": arguments.method,
        "versions": bridge.versions(r),
        **_describe(comparison),
        "warnings": arguments.warnings,
    }
    if arguments.out:
        from twinforest.validation.reports import comparison_page

        page = comparison_page(comparison, analysis.headline(), ("twinforest", "R")).warnings(arguments.warnings)
        with replacing_together(arguments.out) as folder:
            write_text(to_json(result) + "\n", folder / RESULT)
            write_csv(_effects_side_by_side(comparison, analysis), folder / EFFECTS)
            page.save(folder / REPORT)
    if arguments.json:
        print(to_json(result))
    else:
        print_text(f"{analysis.headline()}\n{analysis.covariates_line()}")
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


def _effects_side_by_side(comparison: Comparison, analysis: Analysis) -> pd.DataFrame:
    columns = {
        f"{label}_{name}": side.readings.quantities[name].values
        for name in ("effects", "variances")
        for label, side in (("native", comparison.ours), ("r", comparison.reference))
        if name in side.readings.quantities
    }
    return with_row_labels(pd.DataFrame(columns, analysis.X.index), analysis.ids)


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
