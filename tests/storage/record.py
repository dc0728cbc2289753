"""Records a released format, as `python -m tests.storage.record formatN`. Files that exist are never replaced."""

import functools
import sys
from pathlib import Path

import twinforest
from tests.storage.kinds import NAMES, X, answers, fitted
from tests.storage.variations import DATED, SINCE_FORMAT_1, VARIATIONS
from twinforest import validation

RECORDED = {**{name: functools.partial(fitted, name) for name in NAMES}, **VARIATIONS, **SINCE_FORMAT_1}


def recorded_answers(name, fit):
    return answers(fit, (DATED if name.startswith("dated") else X).iloc[:6, ::-1])


if __name__ == "__main__":
    folder = Path(__file__).with_name(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for name, make in RECORDED.items():
        if not (folder / f"{name}.json").exists():
            fit = make()
            fit.save(folder / f"{name}.twinforest")
            validation.Baseline.of(recorded_answers(name, fit)).save(folder / f"{name}.json")
    if not (folder / "study.json").exists():
        study = validation.Study(
            validation.design("smooth", n=60, test_points=3),
            {"knn": twinforest.CausalKNN()},
            replications=4,
            store=folder / "study.sqlite",
        )
        validation.Baseline.of(study.run(workers=1)).save(folder / "study.json")
