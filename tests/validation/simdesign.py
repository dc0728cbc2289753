"""Running R code with SimDesign, which gets an R of its own so that the pinned one stays small."""

import os
import subprocess

from twinforest.bridge import install
from twinforest.core.cache import cache_folder


def run_with_simdesign(code, folder):
    """What the code prints when it runs in the folder."""
    packages = ["r-base=4.5.3", "r-simdesign=2.24"]
    root = install.install_packages(cache_folder() / "r" / "simdesign-2.24", packages, "R with SimDesign")
    (folder / "script.R").write_text(f"library(SimDesign)\n{code}")
    environment = {"PATH": os.pathsep.join([str(root / "bin"), os.defpath]), "R_HOME": str(root / "lib" / "R")}
    command = [root / "bin" / "Rscript", "--vanilla", "script.R"]
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout
