"""Which R the bridge runs: the one we install, or the user's own."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from twinforest.bridge import install
from twinforest.bridge.errors import RSetupError

R_HOME_VARIABLE = "TWINFOREST_R_HOME"
R_PYTHON_VARIABLE = "TWINFOREST_R_PYTHON"
GRF_VERSION_VARIABLE = "TWINFOREST_GRF_VERSION"


@dataclass(frozen=True, kw_only=True)
class R:
    """A choice of R: either `grf_version`, which is installed on first use, or the `home` of your own.

    `python` is an interpreter with an rpy2 that works with that R. It defaults to the running one.
    """

    grf_version: str = install.PINNED_GRF
    home: str | os.PathLike[str] | None = None
    python: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.home is not None and self.grf_version != install.PINNED_GRF:
            raise ValueError(
                f"grf version {self.grf_version!r} cannot be combined with your own R at '{self.home}', which "
                f"has its own grf. Drop one of them ({GRF_VERSION_VARIABLE} or {R_HOME_VARIABLE})."
            )
        if self.home is None and self.python is not None:
            raise ValueError(f"A Python for rpy2 ({R_PYTHON_VARIABLE}) needs your own R ({R_HOME_VARIABLE}).")

    @classmethod
    def from_environment(cls) -> "R":
        return cls(
            grf_version=os.environ.get(GRF_VERSION_VARIABLE) or install.PINNED_GRF,
            home=os.environ.get(R_HOME_VARIABLE) or None,
            python=os.environ.get(R_PYTHON_VARIABLE) or None,
        )

    @property
    def r_home(self) -> Path:
        if self.home is not None:
            return Path(self.home).expanduser().absolute()
        return install.installation_folder(self.grf_version) / "lib" / "R"

    @property
    def needs_installing(self) -> bool:
        return self.home is None and not install.is_installed(self.grf_version)

    def prepare(self) -> tuple[str, dict[str, str]]:
        """Install R if need be. Return the Python that runs the worker, and the worker's environment."""
        if self.home is not None:
            return self._own_r()
        folder = install.install(self.grf_version)
        # Nothing else is inherited, so that the user's R libraries cannot shadow the pinned ones.
        inherited = {name: value for name, value in os.environ.items() if name.startswith(("TMPDIR", "OPENBLAS_"))}
        return str(folder / "bin" / "python"), {
            **inherited,
            "R_HOME": str(self.r_home),
            "R_LIBS_USER": str(self.r_home / "library"),
            "PATH": os.pathsep.join([str(folder / "bin"), os.defpath]),
            "LANG": "C.UTF-8",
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
            "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        }
        return str(self.python or sys.executable), environment
