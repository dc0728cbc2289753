"""How many of 20 local linear forests with `enable_ll_split=True` have grf's trees, by the number of columns."""

import numpy as np
from common import print_machine, row

from twinforest import LocalLinearForest, bridge

COLUMNS = (1, 2, 3, 4, 6, 10, 20, 40)
SETTINGS = {"The defaults": {}, "`ll_split_cutoff=0`": {"ll_split_cutoff": 0}}


def has_grfs_trees(num_columns, case, settings):
    rng = np.random.default_rng([num_columns, case])
    X = rng.normal(size=(rng.integers(100, 1001), num_columns))
    y = X[:, 0] + np.abs(X[:, -1]) + rng.normal(size=len(X))
    settings = {**settings, "enable_ll_split": True, "num_trees": 200, "seed": case * 10**6, "match_r": True}
    ours, theirs = (kind(**settings).fit(X, y) for kind in (LocalLinearForest, bridge.LocalLinearForest))
    return (
        ours.split_frequencies(50).equals(theirs.split_frequencies(50))
        and abs(ours.get_forest_weights() - theirs.get_forest_weights()).max() < 1e-12
    )


if __name__ == "__main__":
    print_machine()
    row("Columns", *COLUMNS, header=True)
    for name, settings in SETTINGS.items():
        row(name, *(sum(has_grfs_trees(columns, case, settings) for case in range(20)) for columns in COLUMNS))
