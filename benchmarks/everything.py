"""Every public estimator and analysis beside R on one thread, with its growth at ten times the size; the worst first.

Run it from the project's folder, as `python -m benchmarks.everything`.
"""

import argparse
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd

import twinforest
from benchmarks.cases import LARGE, all_cases, make_data
from benchmarks.common import print_machine, reported_seconds, row
from twinforest import bridge


def timed(run):
    started = time.perf_counter()
    reported = run()
    return reported or time.perf_counter() - started


def peak_bytes(run):
    """Kernels allocate nothing, so tracing Python's allocations sees all of our memory."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(case, asks_r, grows):
    size = {"rows": case.rows, "columns": case.columns}
    data = make_data(case.variant, **size)
    (run := case.prepare(twinforest, data, case.rows))()
    found = {"ours, s": reported_seconds(lambda: timed(run), 0.3)}
    if asks_r and case.has_twin:
        in_r = case.prepare(bridge, data, case.rows)
        found["R, s"] = reported_seconds(lambda: timed(in_r), 0.3)
        found["ratio"] = found["R, s"] / found["ours, s"]
    if grows and (case.rows >= LARGE or case.grows == "columns"):
        larger = case.prepare(
            twinforest, make_data(case.variant, **size | {case.grows: 10 * size[case.grows]}), case.rows
        )
        found["memory grows by"] = peak_bytes(larger) / peak_bytes(run)
        found["time grows by"] = timed(larger) / found["ours, s"]
    return {"family": case.family, "case": case.name, "data": case.variant, "rows": case.rows} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("family", "name", "variant", "rows"):
        parser.add_argument(f"--{name}", nargs="+", metavar="ONE", help=f"only the cases with such a {name}")
    parser.add_argument("--no-r", dest="asks_r", action="store_false")
    parser.add_argument("--no-growth", dest="grows", action="store_false")
    arguments = vars(parser.parse_args())
    options = arguments.pop("asks_r"), arguments.pop("grows")
    if options[0]:  # The first case should not pay for starting R.
        bridge.run_r('for (name in c("grf", "dbarts", "FNN")) loadNamespace(name); NULL')
    results = []
    for case in all_cases():
        if all(wanted is None or str(getattr(case, name)) in wanted for name, wanted in arguments.items()):
            results.append(measure(case, *options))
            print(
                *(f"{each:.3g}" if isinstance(each, float) else each for each in results[-1].values()), file=sys.stderr
            )

    table = pd.DataFrame(results)
    table = table.sort_values([name for name in ("ratio", "ours, s") if name in table])
    print_machine()
    row(*table, header=True)
    for cells in table.astype(object).fillna("").itertuples(index=False):
        row(*cells)
    if "ratio" in table and len(ratios := table["ratio"][table["family"].isin(["forest", "BART"])]):
        print(
            f"\nForests and BART: from {ratios.min():.1f} times R, and {np.exp(np.log(ratios).mean()):.1f} on average"
        )
