"""The disk cache of compiled kernels.

numba's own cache does not serve: it notices edits only in a kernel's own file, and it runs whatever machine code it
finds, so that one damaged file crashes every later process. Here a folder is named for all the sources that kernels
can reach, and each file begins with its checksum.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from twinforest.core.cache import cache_folder
from twinforest.core.export import replacing
from twinforest.native.jit.checking import CHECKED

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^\s*(?:from|import) twinforest\.([\w.]+)(?: import (\([^)]*|.*))?", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Several installed versions can share the cache, so the folders of others stay for as long as they are in use.
_MOST_FOLDERS = 5
_MOST_IDLE_SECONDS = 30 * 24 * 3600


class KernelCache(caching.NullCache):
    """The compiled versions of one kernel, each in a file of its own.

    A cache that cannot be read or written, as on a full disk, only costs a compilation.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__name__

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            path = self._path(signature, context.codegen())
            contents = path.read_bytes()
            checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():
                with contextlib.suppress(OSError):
                    os.utime(path.parent)  # This marks the folder as in use.
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return  # Such code holds addresses that are valid only in this process.
        path, payload = self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as temporary:
                temporary.write_bytes(hashlib.sha256(payload).digest() + payload)
            _remove_old_folders(path.parent)

    def _path(self, signature: Any, codegen: Any) -> Path:
        # The module is only in the hash, because Windows allows a path no more than 259 characters.
        versions = numba.__version__, sys.implementation.cache_tag
        key = repr((self._module, signature, codegen.magic_tuple(), versions, CHECKED))
        name = f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        return cache_folder() / "kernels" / _SOURCES_DIGEST / name


def kernel_sources() -> dict[str, bytes]:
    """The text of each module that uses the compiler, and of all that those import, in whatever folder."""
    sources = {
        ".".join(path.relative_to(_PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path.read_bytes()
        for path in _PACKAGE.rglob("*.py")
    }
    reached = [name for name, text in sources.items() if b"twinforest.native.jit" in text]
    for name in reached:  # The list grows as imports are found.
        for module, names in _IMPORT.findall(sources[name]):
            candidates = [module, *(module + b"." + each for each in re.findall(rb"\w+", names))]
            reached += [each for each in map(bytes.decode, candidates) if each in sources and each not in reached]
    return {name: sources[name] for name in sorted(reached)}


# This is taken on import, so that a file that is edited later cannot lend its name to the code that is running.
_SOURCES_DIGEST = hashlib.sha256(b"\0".join(kernel_sources().values())).hexdigest()[:16]


def _remove_old_folders(current: Path) -> None:
    last_used = {folder: folder.stat().st_mtime for folder in current.parent.iterdir() if folder != current}
    for place, folder in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True), start=1):
        if place >= _MOST_FOLDERS or time.time() - last_used[folder] > _MOST_IDLE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


@functools.cache
def _announce_compilation() -> None:
    """Say, once in a process, why the first call is slow."""
    print(
        "twinforest: compiling for this processor. It takes up to half a minute; later runs reuse it.", file=sys.stderr
    )
