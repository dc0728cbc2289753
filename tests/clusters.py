"""Dask clusters on this machine, and ways to upset them."""

import contextlib
import os
import signal

from distributed import Client, LocalCluster, WorkerPlugin

import twinforest


@contextlib.contextmanager
def local_cluster(workers=1, threads=1):
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=threads, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def kill_workers(client):
    """Their nannies start new ones."""
    for pid in client.run(os.getpid).values():
        os.kill(pid, signal.SIGKILL)


def is_first_time(marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class OtherVersion(WorkerPlugin):
    """Gives another version to every worker whose process is not among `spared`."""

    def __init__(self, spared=()):
        self.spared = set(spared)

    def setup(self, worker):
        if os.getpid() not in self.spared:
            twinforest.__version__ = "0.0.7"


class DiesOnce(WorkerPlugin):
    """Kills the first worker that starts on a job, which is a task that needs the data that was sent."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **_):
        is_job = "concatenate" not in str(key) and "frombuffer" not in str(key)
        if finish == "executing" and is_job and is_first_time(self.marker):
            os._exit(1)
