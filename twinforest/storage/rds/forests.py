"""The trees of a grf forest that `saveRDS` wrote, in the form of the native engine."""

import os
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rdata

from twinforest.core.typing import Array
from twinforest.native.forest.membership import Members, members_from
from twinforest.native.forest.ranks import MISSING, RankedCovariates
from twinforest.native.forest.trainers.trainer import Trainer
from twinforest.native.forest.trees import Trees, join_trees
from twinforest.storage.rds.r_objects import attributes_of, convert

_PER_TREE = (
    "_root_nodes",
    "_child_nodes",
    "_split_vars",
    "_split_values",
    "_send_missing_left",
    "_leaf_samples",
    "_drawn_samples",
    "_pv_values",
)
# Where our leaves' moments are in grf's. A merged forest's leaves need not follow from its data.
_STORED_MOMENTS = {
    "causal_forest": [6, 0, 1, 3, 4],
    "instrumental_forest": [6, 0, 2, 3, 5, 1, 4],
    "regression_forest": [1, 0],
}


def read_saved_trees(path: str | os.PathLike[str], kinds: Collection[str]) -> tuple[str, tuple["TreesFromR", ...]]:
    """Which of these R classes the forest has, and its trees: one set, or one for each step of boosting."""
    contents = Path(path).read_bytes()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            node = rdata.parser.parse_data(contents, extension=".rds").object
        classes = attributes_of(node).get("class") or ["no class"]
    except Exception as error:  # rdata has no exception of its own for a foreign or damaged file.
        raise ValueError(
            f"{path} is not a grf forest written by saveRDS ({type(error).__name__}: {error}). "
            "For a dbarts fit, use bridge.read_rds."
        ) from None
    kind = next((name for name in classes if name in kinds), None)
    if kind is None:
        advice = (
            "Open it with bridge.read_rds."
            if "bart" in classes
            else "Write the forest alone, with saveRDS and not save."
        )
        raise ValueError(f"{path} holds an R object of {'class ' + repr(classes[0])}, not a grf forest. {advice}")
    if kind == "boosted_regression_forest":
        return kind, tuple(TreesFromR("regression_forest", step) for step in convert(node)["forests"])
    return kind, (TreesFromR(kind, convert(node)),)


@dataclass(frozen=True)
class TreesFromR:
    """A `SavedTrees`."""

    kind: str
    fields: dict[str, Any]

    def pseudo_outcomes(self) -> tuple[Array, Array]:
        return self.fields["_psi"]["numerator"].ravel(), self.fields["Y.hat"].ravel()

    def adopt(self, covariates: RankedCovariates, trainer: Trainer) -> tuple[Trees, Members]:
        contributions = trainer.prediction.contributions(trainer.weights)
        layout = _STORED_MOMENTS.get(self.kind)
        if self.kind in ("multi_arm_causal_forest", "lm_forest"):
            layout = list(range(contributions.shape[1]))
        if layout is not None and self.fields["_pv_num_types"][0] != max(layout) + 1:
            layout = None
        parts, members, sizes = [], [], []
        for root, children, columns, values, missing_left, samples, drawn, stored in zip(
            *(self.fields[key] for key in _PER_TREE), strict=True
        ):
            splits, leaves = _reachable(int(root[0]), np.column_stack(children).astype(np.int64))
            members.append(np.concatenate([samples[leaf] for leaf in leaves]).astype(np.int64))
            sizes.append(np.array([len(samples[leaf]) for leaf in leaves]))
            means = _leaf_means(contributions[members[-1]], sizes[-1])
            if layout is not None:
                means = np.array(
                    [stored[leaf][layout] if len(stored[leaf]) else np.zeros(len(layout)) for leaf in leaves]
                )
            links = np.empty(len(columns), np.int64)
            links[splits], links[leaves] = np.arange(len(splits)), ~np.arange(len(leaves))
            tests = columns[splits].astype(np.int64)
            table = [2 * tests + (missing_left[splits] == 0), _ranks(covariates, tests, values[splits])]
            table += [links[side[splits].astype(np.int64)] for side in children]
            in_bag = np.packbits(
                np.bincount(drawn.astype(np.int64), minlength=len(covariates.ranks)) > 0, bitorder="little"
            )
            starts, origins = np.array([0, len(splits)]), np.zeros((1, 2), np.int64)
            parts.append(
                Trees(np.column_stack(table).astype(np.int32), means, starts, in_bag[None], origins, np.empty(0))
            )
        return join_trees(parts), members_from(members, sizes)


def _reachable(root: int, children: Array) -> tuple[Array, Array]:
    """The splits and the leaves, parents first. Pruned nodes stay in grf's lists, cut off from the root."""
    levels = [np.array([root])]
    while len(levels[-1]) and len(levels) <= len(children):
        below = children[levels[-1]]
        levels.append(below[below.any(axis=1)].ravel())
    nodes = np.concatenate(levels)
    is_split = children[nodes].any(axis=1)
    return nodes[is_split], nodes[~is_split]


def _leaf_means(contributions: Array, sizes: Array) -> Array:
    sums = np.zeros((len(sizes), contributions.shape[1]))
    np.add.at(sums, np.repeat(np.arange(len(sizes)), sizes), contributions)
    return np.where(sums[:, :1] > 1e-16, sums / np.maximum(sizes, 1)[:, None], 0)


def _ranks(covariates: RankedCovariates, columns: Array, values: Array) -> Array:
    ranks = np.full(len(values), MISSING)
    for column in np.unique(columns):
        here = (columns == column) & ~np.isnan(values)
        distinct = covariates.values[covariates.starts[column] : covariates.starts[column + 1]]
        ranks[here] = np.searchsorted(distinct, values[here], side="right")
    return ranks
