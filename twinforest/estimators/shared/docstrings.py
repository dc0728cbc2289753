"""Completing the estimators' docstrings from the glossary, so that what they share is described once."""

import inspect
import re
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from twinforest.estimators.shared.glossary import ATTRIBUTES, PARAMETERS, PASSAGES

Documented = TypeVar("Documented")

DROPS_DOCSTRINGS = sys.flags.optimize > 1
_ENTRY = re.compile(r"^(\w+=?) : (.*(?:\n .*)*)", re.MULTILINE)
_SHARED_PARAMETERS, _SHARED_ATTRIBUTES = (dict(_ENTRY.findall(text)) for text in (PARAMETERS, ATTRIBUTES))
_LATER_SECTIONS = r"^(?=(?:Attributes|Returns|Notes|Examples)\n---)"


def documented(subject: Documented) -> Documented:
    """Give a class or function an entry for each parameter and fitted attribute that its own docstring leaves out.

    A line such as `$data` among its examples is replaced by the set-up of that name, and one among its parameters by
    the entries of that name.
    """
    public: Any = subject
    if DROPS_DOCSTRINGS:
        return subject
    text = re.sub(r"^\$(\w+)$", lambda line: PASSAGES[line[1]], inspect.cleandoc(public.__doc__), flags=re.M)
    if inspect.isclass(public):
        names = [name for owner in reversed(public.__mro__) for name in inspect.get_annotations(owner)]
        fitted = dict.fromkeys(name for name in names if name.endswith("_") and name != "_")
        text = _with_section(text, "Attributes", fitted, _SHARED_ATTRIBUTES, {})
    parameters = {name: each for name, each in inspect.signature(public).parameters.items() if name != "self"}
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    public.__doc__ = _with_section(text, "Parameters", parameters, _SHARED_PARAMETERS, defaults)
    return subject


def _with_section(text: str, title: str, names: Iterable[str], shared: dict[str, str], defaults: dict[str, Any]) -> str:
    heading = f"{title}\n{'-' * len(title)}\n"
    if own := re.search(rf"^{heading}(?:.+\n)+\n", text, re.M):
        text = text.replace(own[0], "")
    written, entries = dict(_ENTRY.findall(own[0] if own else "")), []
    for name in names:
        entry = written.get(name) or (name in defaults and shared.get(f"{name}=")) or shared[name]
        kind, _, description = entry.partition("\n")
        if name in defaults and not re.search("optional|default=", kind):
            kind += ", optional" if defaults[name] is None else f", default={defaults[name]!r}"
        entries.append(f"{name} : {kind}\n{description}\n")
    before, after = re.split(_LATER_SECTIONS, text, maxsplit=1, flags=re.M)
    return f"{before}{heading}{''.join(entries)}\n{after}" if entries else text
