"""Installing a pinned R into the user's cache folder."""

import asyncio
import fnmatch
import re
import shutil
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock

from twinforest.bridge.errors import RSetupError
from twinforest.core.cache import CACHE_VARIABLE, cache_folder

PINNED_GRF = "2.6.1"
_PINNED = ["r-base=4.5.3", "r-dbarts=0.9_33", "r-fnn=1.1.4.1", "rpy2=3.6.8"]
# Another grf was built for another R, so the solver must be free to choose the rest.
_UNPINNED = ["r-fnn", "rpy2"]
# R depends on compilers only to build packages from source. They are over half of the download.
_BUILD_TOOLS = [
    "gcc_*", "gxx_*", "gfortran_*", "binutils*", "sysroot*", "kernel-headers*", "libsanitizer", "*-devel_*",
]  # fmt: skip
# An installation holds its own absolute path, so it cannot be built elsewhere and moved into place.
# This file, written last, tells a whole one from an interrupted one.
_COMPLETE = "twinforest-complete"


def installation_folder(grf_version: str) -> Path:
    if not re.fullmatch(r"\d+(\.\d+)+", grf_version):
        raise ValueError(f"The grf version must look like {PINNED_GRF!r}, not {grf_version!r}.")
    return cache_folder() / "r" / f"grf-{grf_version}"


def is_installed(grf_version: str) -> bool:
    return (installation_folder(grf_version) / _COMPLETE).exists()


def install(grf_version: str = PINNED_GRF) -> Path:
    """Install R with this grf unless it is there, and return its folder. Safe to call concurrently."""
    packages = [f"r-grf={grf_version}", *(_PINNED if grf_version == PINNED_GRF else _UNPINNED)]
    return install_packages(installation_folder(grf_version), packages, f"R with grf {grf_version}")


def install_packages(folder: Path, packages: list[str], description: str) -> Path:
    """The same for any of conda-forge's packages."""
    if (folder / _COMPLETE).exists():
        return folder
    if re.search(r"\s", str(folder)):
        raise RSetupError(
            f"R cannot run from a path with a space in it, and would be installed in '{folder}'. "
            f"Set {CACHE_VARIABLE} to a folder whose path has no spaces."
        )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _installation_lock(folder.parent / "install.lock"):
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                _fetch_into(folder, packages, description)
                (folder / _COMPLETE).touch()
    except OSError as error:
        raise RSetupError(
            f"Could not write R to '{folder}': {error}. Set {CACHE_VARIABLE} to a writable folder with 1 GB free."
        ) from error
    return folder


def _installation_lock(path: Path) -> filelock.AcquireReturnProxy:
    lock = filelock.FileLock(path)
    try:
        return lock.acquire(timeout=0)
    except filelock.Timeout:
        print("twinforest: waiting for another process to finish installing R.", file=sys.stderr)
        return lock.acquire()


def _fetch_into(folder: Path, packages: list[str], description: str) -> None:
    try:
        import rattler
    except ImportError as error:
        raise RSetupError(
            'Installing R needs py-rattler: run pip install "py-rattler>=0.30,<0.31" (the extra "r"). '
            "To use an R that you already have, set TWINFOREST_R_HOME."
        ) from error

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=folder.parent / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        needed = [
            record
            for record in records
            if not any(fnmatch.fnmatch(record.name.normalized, pattern) for pattern in _BUILD_TOOLS)
        ]
        megabytes = sum(record.size or 0 for record in needed) / 1e6
        print(f"twinforest: fetching {len(needed)} packages (up to {megabytes:.0f} MB).", file=sys.stderr)
        await rattler.install(needed, folder, cache_dir=folder.parent / "packages", show_progress=True)

    print(f"twinforest: installing {description} in {folder}. This happens once.", file=sys.stderr)
    try:
        _run(solve_and_install())
    except Exception as error:  # py-rattler's exceptions share no base class.
        raise RSetupError(
            f"Could not install {description} from conda-forge: {error}\n"
            "Check the version, the network (behind a proxy, set HTTPS_PROXY) and the disk, and run "
            "`twinforest r install` again. To use an R that you already have, set TWINFOREST_R_HOME."
        ) from error
    print("twinforest: R is installed.", file=sys.stderr)


def _run(work: Coroutine[None, None, None]) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook already runs an event loop on this thread, and loops cannot nest.
        with ThreadPoolExecutor(1) as other_thread:
            return other_thread.submit(asyncio.run, work).result()
    asyncio.run(work)
