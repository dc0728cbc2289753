"""The trees as a table."""

import numpy as np
import pandas as pd

from twinforest.core.bart.engine import Nodes
from twinforest.core.bart.layout import Layout


def node_table(nodes: Nodes, layout: Layout) -> pd.DataFrame:
    """In dbarts' columns, with the sampler's own columns traced back to the encoded ones."""
    sources = np.append(layout.sources, -1)[nodes.column]
    table = {"chain": nodes.chain, "sample": nodes.draw, "tree": nodes.tree, "n": nodes.rows, "var": sources}
    table |= {"value": nodes.value, "column": pd.Categorical.from_codes(sources, layout.names)}
    if layout.has_gaps:
        is_copy = pd.Index(layout.sources).duplicated()
        ways = np.select([np.isnan(layout.fills), layout.marks_gaps, is_copy], [-1, 2, 1], 0)
        table["gaps"] = pd.Categorical.from_codes(np.append(ways, -1)[nodes.column], ["left", "right", "apart"])
    return pd.DataFrame(table)
