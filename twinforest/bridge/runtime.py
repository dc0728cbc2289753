"""Which R the bridge runs: the one we install, or the user's own."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from twinforest.bridge import install
from twinforest.bridge.errors import RSetupError
from twinforest.core import settings

R_HOME_VARIABLE = "TWINFOREST_R_HOME"
R_PYTHON_VARIABLE = "TWINFOREST_R_PYTHON"
GRF_VERSION_VARIABLE = "TWINFOREST_GRF_VERSION"
_WITHHELD = r"_?R_|RPY2_|RENV_|LD_|DYLD_|PYTHON|LC_|LANG"


@dataclass(frozen=True, kw_only=True)
class R:
    """A choice of R: the one that twinforest installs, or your own. Pass it as `r=`.

    Parameters
    ----------
    grf_version : str, optional
        The grf to install, with its R, on first use. The default is the version that the native forests reproduce.
    home : str or path, optional
        What `R RHOME` prints for your own R. That has its own grf, so `grf_version` cannot be given too.
    python : str or path, optional
        An interpreter with an rpy2 that works with your own R. The default is the running one.
    packages : sequence of str, optional
        Further R packages, such as "estimatr" or "estimatr=1.0.6". They are added from conda-forge on first use, and
        stay. Your own R must have them already.

    Examples
    --------
    >>> from twinforest import bridge
    >>> older = bridge.CausalForest(seed=1, r=bridge.R(grf_version="2.4.0"))
    >>> older.r.grf_version
    '2.4.0'
    """

    grf_version: str = install.PINNED_GRF
    home: str | os.PathLike[str] | None = None
    python: str | os.PathLike[str] | None = None
    packages: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "packages", tuple(settings.as_names(self.packages)))
        for package in self.packages:
            install.split_package(package)
        if self.home is not None and self.grf_version != install.PINNED_GRF:
            raise ValueError(
                f"grf version {self.grf_version!r} cannot be combined with your own R at '{self.home}', which "
                f"has its own grf. Drop one of them ({GRF_VERSION_VARIABLE} or {R_HOME_VARIABLE})."
            )
        if self.home is None and self.python is not None:
            raise ValueError(f"A Python for rpy2 ({R_PYTHON_VARIABLE}) needs your own R ({R_HOME_VARIABLE}).")

    @classmethod
    def from_environment(cls) -> "R":
        """Make the choice that holds wherever `r=` is left out.

        Returns
        -------
        R
            As the variables `TWINFOREST_GRF_VERSION`, `TWINFOREST_R_HOME` and `TWINFOREST_R_PYTHON` set it.

        Examples
        --------
        >>> from twinforest import bridge
        >>> bridge.versions(bridge.R.from_environment()) == bridge.versions()
        True
        """
        return cls(
            grf_version=os.environ.get(GRF_VERSION_VARIABLE) or install.PINNED_GRF,
            home=os.environ.get(R_HOME_VARIABLE) or None,
            python=os.environ.get(R_PYTHON_VARIABLE) or None,
        )

    @property
    def r_home(self) -> Path:
        """The folder that this R has, or will have once it is installed. R calls it `R.home()`."""
        if self.home is not None:
            return Path(self.home).expanduser().absolute()
        return install.installation_folder(self.grf_version) / "lib" / "R"

    @property
    def needs_installing(self) -> bool:
        """Whether the first use will have to download this R, or packages for it."""
        return self.home is None and not install.is_installed(self.grf_version, self.packages)

    def prepare(self) -> tuple[str, dict[str, str]]:
        """Install R if need be, and say how to start its worker. The bridge calls this itself on first use.

        Returns
        -------
        python : str
            The interpreter that runs the worker.
        environment : dict
            The worker's environment variables.

        Raises
        ------
        RSetupError
            If R cannot be installed, or `home` holds none.

        Examples
        --------
        >>> from twinforest import bridge
        >>> python, environment = bridge.R().prepare()
        >>> environment["R_HOME"] == str(bridge.R().r_home)
        True
        """
        if self.home is not None:
            return self._own_r()
        folder = install.install(self.grf_version, self.packages)
        # The user's libraries and settings for R must not shadow the pinned ones.
        inherited = {name: value for name, value in os.environ.items() if not re.match(_WITHHELD, name)}
        return str(folder / "bin" / "python"), {
            **inherited,
            "R_HOME": str(self.r_home),
            "R_LIBS_USER": str(self.r_home / "library"),
            "R_ENVIRON_USER": os.devnull,
            "R_PROFILE_USER": os.devnull,
            "PATH": os.pathsep.join([str(folder / "bin"), os.defpath]),
            "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "LC_COLLATE": "C",
        }

    def _own_r(self) -> tuple[str, dict[str, str]]:
        if not (self.r_home / "library" / "base").is_dir():
            raise RSetupError(
                f"'{self.r_home}' is not the home of an R. Set {R_HOME_VARIABLE} to what `R RHOME` prints."
            )
        libraries = [str(self.r_home / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        environment = {
            **os.environ,
            "R_HOME": str(self.r_home),
            "R_PROFILE_USER": os.devnull,
            "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        }
        # The worker starts in another folder, where a relative path would lead nowhere.
        python = os.path.expanduser(self.python or sys.executable)
        return os.path.abspath(shutil.which(python) or python), environment
