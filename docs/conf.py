"""The docs site: the README, the pages in this folder, and an API reference that each build writes to `api/`."""

import inspect
import shutil
import sys
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent))

import twinforest  # noqa: E402
from docs.public_api import public_members, public_names  # noqa: E402

project, release = "twinforest", twinforest.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
default_role = "code"
myst_heading_anchors = 4
autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries = False
html_show_copyright = False
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}


def _heading(title: str) -> str:
    return f"{title}\n{'=' * len(title)}\n\n"


def _page(name: str, subject: object) -> str:
    module, _, short = name.rpartition(".")
    top = f"{_heading(short)}.. currentmodule:: {module}\n\n"
    if not callable(subject):
        return f"{top}.. data:: {short}\n   :value: {subject!r}\n"
    if not inspect.isclass(subject):
        return f"{top}.. autofunction:: {short}\n"
    lines = [f"{top}.. autoclass:: {short}\n"]
    for member_name in public_members(subject):
        is_method = callable(getattr(subject, member_name))
        lines.append(f"   .. auto{'method' if is_method else 'property'}:: {member_name}\n")
    return "\n".join(lines)


def _write_reference(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    index = _heading("API reference")
    for title, subjects in public_names().items():
        # A prefix keeps `Design` and `design` apart on file systems that ignore case.
        pages = {name: f"{'class-' * inspect.isclass(subject)}{name}" for name, subject in subjects.items()}
        for name, subject in subjects.items():
            (folder / f"{pages[name]}.rst").write_text(_page(name, subject), encoding="utf-8")
        index += f"{title}\n{'-' * len(title)}\n\n.. autosummary::\n   :nosignatures:\n\n"
        index += "".join(f"   ~{name}\n" for name, subject in subjects.items() if callable(subject))
        index += "\n.. toctree::\n   :hidden:\n\n" + "".join(f"   {page}\n" for page in pages.values()) + "\n"
    (folder / "index.rst").write_text(index, encoding="utf-8")


_write_reference(DOCS / "api")
