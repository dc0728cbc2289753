"""`read_table` against pandas' `read_csv` and R's `read.csv`, on files that are made for the run."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_machine, reported_seconds, row, seconds

from twinforest import bridge, read_table

rng = np.random.default_rng(0)


def survey(n):
    days = np.datetime64("2020-01-01") + rng.integers(1000, size=n)
    columns = {
        "income": rng.lognormal(8, 1, n).round(2),
        "city": rng.choice(["Köln", "Oslo", "Lyon, Rhône"], n),
        "day": days,
    }
    return pd.DataFrame(rng.integers(1, 8, (n, 7))).assign(**columns)


TABLES = {
    "2,000 × 10, 17 digits": lambda: pd.DataFrame(rng.normal(size=(2000, 10))),
    "100,000 × 10, 17 digits": lambda: pd.DataFrame(rng.normal(size=(100_000, 10))),
    "1,000,000 × 10, 17 digits": lambda: pd.DataFrame(rng.normal(size=(1_000_000, 10))),
    "100,000 × 10, 4 decimals": lambda: pd.DataFrame(rng.normal(size=(100_000, 10)).round(4)),
    "100,000 × 10, codes, text and dates": lambda: survey(100_000),
    "1,000 × 1,000, 4 decimals": lambda: pd.DataFrame(rng.normal(size=(1000, 1000)).round(4)),
}


def measure(name, path):
    ours, theirs = (seconds(lambda read=read: read(path)) for read in (read_table, pd.read_csv))
    in_r = reported_seconds(lambda: bridge.run_r("system.time(read.csv(path))[[3]]", path=str(path)).item())
    row(name, ours, theirs, ours / theirs, in_r, in_r / ours)


if __name__ == "__main__":
    print_machine()
    row("file", "ours, s", f"pandas {pd.__version__}, s", "ours / pandas", "R, s", "R / ours", header=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for name, make in TABLES.items():
            make().add_prefix("x").to_csv(path, index=False)
            read_table(path)
            measure(name, path)
