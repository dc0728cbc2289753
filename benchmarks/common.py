"""What the benchmarks share: data, timing and printing."""

import json
import os
import platform
import re
import subprocess
import sys
import textwrap
import time
import warnings
from pathlib import Path

import numpy as np

warnings.simplefilter("ignore")


def experiment(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    w = rng.binomial(1, 0.5, n).astype(float)
    return X, np.maximum(X[:, 0], 0) * w + X[:, 1] + np.minimum(X[:, 2], 0) + rng.normal(size=n), w


def seconds(work, budget=2.0):
    """The median time by our own clock."""

    def timed():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return reported_seconds(timed, budget)


def reported_seconds(fit, budget=2.0):
    """The median of the times that `fit` returns, over as many runs as start within the budget, and at least one.

    R reports its own time this way, which leaves out the transfer of data.
    """
    times = []
    while sum(times) < budget and len(times) < 25:
        times.append(float(fit()))
    return float(np.median(times))


def in_new_process(code, **environment):
    """The JSON that the code prints last."""
    command = [sys.executable, "-c", f"from common import *\n{textwrap.dedent(code)}"]
    run = subprocess.run(
        command, cwd=Path(__file__).parent, env={**os.environ, **environment}, stdout=subprocess.PIPE, check=True
    )
    return json.loads(run.stdout.splitlines()[-1])


def peak_megabytes():
    """Unlike getrusage, this does not start from the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def print_machine():
    from llvmlite import binding

    features = os.environ.get("NUMBA_CPU_FEATURES", binding.get_host_cpu_features().flatten())
    vectors = "AVX-512" if "+avx512f" in features else "AVX2" if "+avx2" in features else "other vectors"
    processor = os.environ.get("NUMBA_CPU_NAME", binding.get_host_cpu_name())
    print(f"{processor} ({vectors}), {os.cpu_count()} cores, Python {platform.python_version()}\n")


def row(*cells, header=False):
    """A line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
    if header:
        print("|---" * len(cells) + "|")


def optional(work):
    """A rival's time, or why there is none."""
    try:
        return seconds(work, budget=1.0)
    except ImportError:
        return "not installed"
    except ValueError:
        return "refuses the data"
