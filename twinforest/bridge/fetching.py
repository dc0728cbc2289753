"""The process that installs conda-forge's packages. It runs as a script, so it imports nothing of ours.

py-rattler takes certificates only from its process's environment, needs an event loop, and can abort its process
after a failure, so it gets a process of its own. The argument is a request in JSON. Each line of output is a notice for
the user, or after a failure its cause.
"""

import asyncio
import fnmatch
import json
import os
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

FAILED, UNSOLVABLE, UNWRITABLE = 3, 4, 5
# An installation holds its own absolute path, so it cannot be built elsewhere and moved into place.
# This file, written last, tells a whole one from an interrupted one.
COMPLETE = "twinforest-complete"
# R depends on compilers only to build packages from source. They are over half of the download.
_BUILD_TOOLS = [
    "gcc_*", "gxx_*", "gfortran_*", "binutils*", "sysroot*", "kernel-headers*", "libsanitizer", "*-devel_*",
]  # fmt: skip


def added_packages(folder: Path) -> dict[str, str]:
    """The specifications of what users have added, by conda's names. They outlast a repair of the folder."""
    path = _list_of_added(folder)
    return json.loads(path.read_bytes()) if path.exists() else {}


def is_complete(folder: Path, additions: dict[str, str]) -> bool:
    return (folder / COMPLETE).exists() and (not additions or additions.items() <= added_packages(folder).items())


def _list_of_added(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.added.json")


def main(request: dict[str, Any]) -> int:
    import filelock
    from rattler.exceptions import SolverError

    folder = Path(request["folder"])
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.parent / "install.lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            _say("waiting for another process to finish installing R.")
            lock.acquire()
        if not is_complete(folder, request["additions"]):
            _say(f"installing {request['description']} in {folder}. This happens once.")
            asyncio.run(_install(folder, request))
            _say("R is installed.")
        return 0
    except Exception as error:  # py-rattler's exceptions share no base class.
        print(f"error: {json.dumps(str(error))}", flush=True)
        return UNSOLVABLE if isinstance(error, SolverError) else UNWRITABLE if isinstance(error, OSError) else FAILED


async def _install(folder: Path, request: dict[str, Any]) -> None:
    import rattler

    config = rattler.Config.load_from_default_locations("pixi")
    if not request["verify"]:
        config.set("tls-no-verify", "true")
    client, is_whole = rattler.Client.from_config(config), (folder / COMPLETE).exists()
    installed = [rattler.PrefixRecord.from_path(path) for path in folder.glob("conda-meta/*.json") if is_whole]
    additions = added_packages(folder) | request["additions"]
    records = await rattler.solve(
        [request["channel"]],
        [*request["packages"], *additions.values()],
        gateway=rattler.Gateway.from_config(config, folder.parent / "index", client),
        platforms=[request["platform"], "noarch"],
        locked_packages=installed,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    needed = [each for each in records if not any(fnmatch.fnmatch(each.name.normalized, tool) for tool in _BUILD_TOOLS)]
    present = {each.file_name for each in installed}
    sizes = [each.size or 0 for each in needed if each.file_name not in present]
    _say(f"fetching {len(sizes)} packages (up to {sum(sizes) / 1e6:.0f} MB).")
    # Up to here a failure has changed nothing. From here an interruption makes the next use start afresh.
    if is_whole:
        (folder / COMPLETE).unlink()
    else:
        shutil.rmtree(folder, ignore_errors=True)
    platform = rattler.Subdir(request["platform"])
    await rattler.install(needed, folder, folder.parent / "packages", platform=platform, client=client)
    unfinished = folder / "twinforest-added"
    unfinished.write_text(json.dumps(additions), encoding="utf-8")
    unfinished.replace(_list_of_added(folder))
    (folder / COMPLETE).touch()


def _say(notice: str) -> None:
    print(f"twinforest: {notice}", flush=True)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(FAILED)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os._exit(main(json.loads(sys.argv[1])))
