"""Checking where a command will write, before it does any work."""

import os
from collections.abc import Iterable
from pathlib import Path


def prepare_folder(folder: Path | None, names: Iterable[str] = (), inputs: Iterable[Path | None] = ()) -> None:
    """`names` are the files that will be written in it."""
    if folder is not None:
        refuse_overwriting([folder, *(folder / name for name in names)], inputs)
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise ValueError(f"The folder {str(folder)!r} is not writable.")


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path | None], option: str = "--out") -> None:
    """Files are compared by identity, so a link or another spelling of the path makes no difference."""
    sources = [source for source in inputs if source is not None and source.exists()]
    for output in outputs:
        for source in (source for source in sources if output.exists() and output.samefile(source)):
            raise ValueError(
                f"{option} would overwrite {str(source)!r}, which this command reads. Choose another place."
            )
