"""From rdata's parse of a file to lists, dicts, arrays and data frames.

rdata's own conversion is too slow for the million small vectors of a forest.
"""

from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import RObjectType

_NUMBERS = (RObjectType.REAL, RObjectType.INT, RObjectType.LGL)


def attributes_of(node: Any) -> dict[str, Any]:
    found, pair = {}, node.attributes
    while pair is not None and pair.info.type is RObjectType.LIST:
        tag = pair.tag.referenced_object or pair.tag
        found[tag.value.value.decode()], pair = convert(pair.value[0]), pair.value[1]
    return found


def convert(node: Any) -> Any:
    """What a forest does not need, such as a function, becomes None."""
    kind = node.info.type
    if kind in _NUMBERS:
        values = np.ma.filled(node.value.astype(float), np.nan) if np.ma.isMaskedArray(node.value) else node.value
        return values if node.attributes is None else _shaped(values, attributes_of(node))
    if kind is RObjectType.STR:
        return [None if item.value is None else item.value.decode(errors="replace") for item in node.value]
    if kind is not RObjectType.VEC:
        return None
    items, attributes = [convert(item) for item in node.value], attributes_of(node)
    if "names" not in attributes:
        return items
    named = dict(zip(attributes["names"], items, strict=True))
    return pd.DataFrame(named) if "data.frame" in attributes.get("class", ()) else named


def _shaped(values: Any, attributes: dict[str, Any]) -> Any:
    if "levels" in attributes:
        return pd.Series(pd.Categorical.from_codes(values - 1, attributes["levels"]))
    if "dim" not in attributes:
        return values
    matrix, names = values.reshape(attributes["dim"], order="F"), attributes.get("dimnames")
    columns = (list(names.values()) if isinstance(names, dict) else names or [None])[-1]
    is_named = matrix.ndim == 2 and columns and len(set(columns)) == len(columns) and all(columns)
    return pd.DataFrame(matrix, columns=columns) if is_named else matrix
