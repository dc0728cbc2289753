"""How often `check_equivalence`, at its default size, catches each seeded fault and passes a sound forest.

Run it from the project's folder, as `python -m benchmarks.harness_rates`.
"""

from collections import Counter, defaultdict

from tests.validation.estimators import FaultyForest
from twinforest import validation

RUNS, RUNS_WITH_FAULTS = 100, 10

if __name__ == "__main__":
    verdicts = defaultdict(Counter)
    for run in range(RUNS):
        # One study serves all the comparisons of a run. Its design and size are check_equivalence's defaults.
        faults = FaultyForest.FAULTS if run < RUNS_WITH_FAULTS else ()
        candidates = {"no fault": FaultyForest(), **{fault: FaultyForest(fault) for fault in faults}}
        results = validation.Study("clustered", {"reference": FaultyForest(), **candidates}, seed=run).run()
        for name in candidates:
            verdicts[name][results.agreement(name, "reference").verdict] += 1
    for name, counts in verdicts.items():
        print(f"{name}: {dict(counts)}")
