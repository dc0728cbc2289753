"""Where compiled kernels and the installed R are kept."""

import os
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "TWINFOREST_CACHE_DIR"


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("twinforest")).absolute()
