"""Installing a pinned R into the user's cache folder, and adding packages to it."""

import importlib.util
import json
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from twinforest.bridge import fetching
from twinforest.bridge.errors import RSetupError
from twinforest.core.cache import CACHE_VARIABLE, cache_folder
from twinforest.core.messages import quoted

PINNED_GRF = "2.6.1"
OWN_R_ADVICE = "To use an R that you already have, set TWINFOREST_R_HOME to what `R RHOME` prints."
_PINNED = ["r-base=4.5.3", "r-dbarts=0.9_33", "r-fnn=1.1.4.1", "rpy2=3.6.8"]
# Another grf was built for another R, so the solver must be free to choose the rest.
_UNPINNED = ["r-fnn", "rpy2"]
# conda-forge has no grf for Apple silicon. The worker has a Python of its own, so it can be Intel's, under Rosetta.
_PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-64",
}


def installation_folder(grf_version: str) -> Path:
    if not re.fullmatch(r"\d+(\.\d+)+", grf_version):
        raise ValueError(f"The grf version must look like {PINNED_GRF!r}, not {grf_version!r}.")
    return cache_folder() / "r" / f"grf-{grf_version}"


def split_package(package: str) -> tuple[str, str | None]:
    """The name, and the version if there is one, from "estimatr" or "estimatr=1.0.6"."""
    if not (
        isinstance(package, str) and (found := re.fullmatch(r"([A-Za-z][A-Za-z\d.]*)(?:==?(\d[\d.-]*))?", package))
    ):
        raise ValueError(
            f"An R package must be named as in library(), such as 'sandwich' or 'sandwich=3.1-1', not {package!r}."
        )
    return found[1], found[2]


def is_installed(grf_version: str, packages: Sequence[str] = ()) -> bool:
    folder = installation_folder(grf_version)
    return fetching.is_complete(folder, _additions(folder, packages))


def added_names(grf_version: str) -> list[str]:
    """The R packages that users have added, in lower case."""
    return [name.removeprefix("r-") for name in fetching.added_packages(installation_folder(grf_version))]


def install(grf_version: str = PINNED_GRF, packages: Sequence[str] = ()) -> Path:
    """Install R with this grf and these R packages, unless they are there, and return its folder.

    It is safe to call concurrently. Packages that were added before stay.
    """
    folder, description = installation_folder(grf_version), f"R with grf {grf_version}"
    base = [f"r-grf={grf_version}", *(_PINNED if grf_version == PINNED_GRF else _UNPINNED)]
    install_packages(folder, base, description)
    return install_packages(folder, base, f"{quoted(packages)} for {description}", _additions(folder, packages))


def install_packages(
    folder: Path, packages: list[str], description: str, additions: dict[str, str] | None = None
) -> Path:
    """The same for any of conda-forge's packages."""
    if fetching.is_complete(folder, additions or {}):
        return folder
    request = {"folder": str(folder), "packages": packages, "additions": additions or {}, "description": description}
    status, cause = _fetch({**request, "platform": _check_machine(folder)})
    if status == fetching.UNWRITABLE:
        raise RSetupError(
            f"Could not write R to '{folder}': {cause}. Set {CACHE_VARIABLE} to a writable folder with 1 GB free."
        )
    if status == fetching.UNSOLVABLE and additions:
        raise RSetupError(
            f"conda-forge has no match for {description}: {cause}\n"
            "Check the spelling. Otherwise use an R of your own: run install.packages() there, and pip install rpy2 "
            f"here. {OWN_R_ADVICE} In Python, pass r=bridge.R(home=...)."
        )
    if status:
        raise RSetupError(
            f"Could not install {description} from conda-forge: {cause}\n"
            "Check the version, the network (a proxy, mirror or certificates belong in ~/.condarc) and the disk, "
            f"and run `twinforest r install` again. {OWN_R_ADVICE}"
        )
    return folder


def _additions(folder: Path, packages: Sequence[str]) -> dict[str, str]:
    """Specifications by conda's names. What came with R, or with another package, needs none."""
    additions = {}
    for name, version in map(split_package, packages):
        if version or not (folder / "lib" / "R" / "library" / name).is_dir():
            conda_name = f"r-{name.lower()}"
            additions[conda_name] = f"{conda_name}=={version.replace('-', '_')}" if version else conda_name
    return additions


def _check_machine(folder: Path) -> str:
    """Refuse at once what cannot work, and return conda's name for the platform."""
    machine = platform.system(), platform.machine()
    if machine not in _PLATFORMS:
        raise RSetupError(
            f"conda-forge has no R with grf and rpy2 for {' on '.join(machine)}. Install R yourself, with "
            f'install.packages(c("grf", "dbarts", "FNN")), and run pip install rpy2. {OWN_R_ADVICE}'
        )
    if machine == ("Darwin", "arm64") and subprocess.run(["arch", "-x86_64", "true"], capture_output=True).returncode:
        raise RSetupError(f"conda-forge's grf needs Rosetta: run softwareupdate --install-rosetta. {OWN_R_ADVICE}")
    if re.search(r"\s", str(folder)):
        raise RSetupError(
            f"R cannot run from a path with a space in it, and would be installed in '{folder}'. "
            f"Set {CACHE_VARIABLE} to a folder whose path has no spaces."
        )
    if not (importlib.util.find_spec("rattler") and importlib.util.find_spec("yaml")):
        raise RSetupError(
            'Installing R needs py-rattler and PyYAML: run pip install "py-rattler>=0.30,<0.31" pyyaml '
            f'(the extra "r"). {OWN_R_ADVICE}'
        )
    return _PLATFORMS[machine]


def _fetch(request: dict[str, object]) -> tuple[int, str]:
    """Run `fetching`, pass on its notices, and return its exit status with the cause of any failure."""
    from twinforest.bridge.conda_settings import read_conda_settings  # It needs the extra "r".

    conda, cause = read_conda_settings(), "the installer stopped"
    command = [sys.executable, "-P", "-Xutf8", fetching.__file__]
    command.append(json.dumps({**request, "channel": conda.channel, "verify": conda.verify}))
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=conda.environment, encoding="utf-8", start_new_session=True
    ) as process:
        for line in process.stdout or ():
            if line.startswith("error: "):
                cause = json.loads(line.removeprefix("error: ")).strip()
            else:
                print(line, end="", file=sys.stderr)
        return process.wait(), cause
