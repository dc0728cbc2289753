"""How a model file holds a Bayesian causal forest.

Kernels follow its trees without looking, so a wrong one could crash Python.
"""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from twinforest.core import fits
from twinforest.core.bart.cross_fitting import CrossFitting
from twinforest.core.bcf.options import BcfOptions, check_options, roles_of
from twinforest.core.bcf.scaling import NUM_KNOTS, UnitScale
from twinforest.core.typing import Array
from twinforest.native.bcf.posterior import ClusterDraws, SoftPosterior
from twinforest.native.bcf.trees import MOST_LEAVES, MOST_TILTS, KeptTrees, empty_slots, in_use
from twinforest.storage.models.bart import DRAWS, SAMPLED_FIT, SAMPLER_COLUMNS
from twinforest.storage.models.fits import fit_record, per_row
from twinforest.storage.models.schema import (
    FLAG,
    REAL,
    WHOLE,
    Apart,
    ArrayOf,
    Context,
    Derived,
    Field,
    Maybe,
    Record,
    require,
    require_within,
)


class _ListedTrees(NamedTuple):
    """`KeptTrees` without their spare room. A tree's splits are those that made its leaves after the root."""

    counts: Array
    sizes: Array
    bandwidths: Array
    num_tilts: Array
    parents: Array
    columns: Array
    cuts: Array
    values: Array
    tilt_columns: Array
    tilt_weights: Array


def _check_trees(listed: _ListedTrees, context: Context) -> None:
    last_column, sizes = context.sizes[SAMPLER_COLUMNS] - 1, listed.sizes
    require_within(listed.counts, 0, len(sizes), "the numbers of trees")
    require_within(sizes, 2, MOST_LEAVES, "the numbers of leaves")
    require_within(listed.num_tilts, 0, MOST_TILTS, "the numbers of tilts")
    for arrays, length in (
        ([listed.counts], context.sizes["chains"] * context.sizes["draws"]),
        ([sizes, listed.bandwidths, listed.num_tilts], listed.counts.sum()),
        ([listed.parents, listed.columns, listed.cuts], sizes.sum() - len(sizes)),
        ([listed.values], sizes.sum()),
        ([listed.tilt_columns, listed.tilt_weights], listed.num_tilts.sum()),
    ):
        require(all(len(each) == length for each in arrays), "the parts of the trees do not fit together")
    require_within(listed.parents, 0, np.nonzero(np.arange(MOST_LEAVES) < sizes[:, None] - 1)[1], "the parents")
    require_within(np.r_[listed.columns, listed.tilt_columns], 0, last_column, "the trees' columns")
    require((listed.bandwidths > 0).all(), "a bandwidth is not positive")


class _Trees(Field):
    _listed = Record(
        _ListedTrees,
        _check_trees,
        None,
        **dict.fromkeys(("counts", "sizes", "num_tilts"), ArrayOf(np.int64, None)),
        **dict.fromkeys(("parents", "columns", "tilt_columns"), ArrayOf(np.int32, None)),
        **dict.fromkeys(("cuts", "values", "tilt_weights"), ArrayOf(np.float32, None, finite=True)),
        bandwidths=ArrayOf(np.float64, None, finite=True),
    )

    def write(self, value: KeptTrees, context: Context) -> Any:
        trees = value.trees
        parts = [array[mask] for array, mask in _ragged_parts(value)]
        listed = _ListedTrees(value.counts, trees.sizes, trees.bandwidths, trees.num_tilts, *parts)
        return self._listed.write(listed, context)

    def read(self, stored: Any, context: Context) -> KeptTrees:
        counts, sizes, bandwidths, num_tilts, *parts = self._listed.read(stored, context)
        kept = KeptTrees(counts, empty_slots(len(sizes)))
        kept.trees.sizes[:], kept.trees.bandwidths[:], kept.trees.num_tilts[:] = sizes, bandwidths, num_tilts
        for (array, mask), part in zip(_ragged_parts(kept), parts, strict=True):
            array[mask] = part
        return kept


def _ragged_parts(kept: KeptTrees) -> list[tuple[Array, Array]]:
    """A view for each of the last fields of `_ListedTrees`, with the mask of what is in use."""
    leaves, sizes, tilts = kept.trees.leaves, kept.trees.sizes, kept.trees.tilts
    splits = [(leaves[name][:, 1:], in_use(leaves[:, 1:], sizes - 1)) for name in ("parent", "column", "cut")]
    of_tilts = [(tilts[name], in_use(tilts, kept.trees.num_tilts)) for name in ("column", "weight")]
    return [*splits, (leaves["value"], in_use(leaves, sizes)), *of_tilts]


def _check_posterior(posterior: SoftPosterior, context: Context) -> None:
    num_levels = sum(len(columns) + 1 for columns in posterior.roles.categories)
    require(posterior.level_terms.shape[2] == num_levels, "the levels' terms do not fit the categories")


def _check_options(options: BcfOptions, context: Context) -> None:
    check_options(asdict(options))


_KNOTS = ArrayOf(np.float64, SAMPLER_COLUMNS, NUM_KNOTS, finite=True)
_PER_CLUSTER = ArrayOf(np.float64, "chains", "draws", "fitted clusters", finite=True)
_POSTERIOR = Record(
    SoftPosterior,
    _check_posterior,
    scale=Record(UnitScale, knots=_KNOTS, levels=_KNOTS),
    roles=Derived(lambda values: roles_of(values["layout"], values["sample"].schema)),
    treated_share=REAL,
    level_terms=ArrayOf(np.float64, "chains", "draws", None, 2, finite=True),
    probit=Derived(lambda values: values["event"] is not None),
    centre=REAL,
    spread=REAL,
    sigma=DRAWS,
    terms=ArrayOf(np.float64, "chains", "draws", 3, finite=True),
    prognostic=_Trees(),
    effect=_Trees(),
    clusters=Maybe(
        Record(
            ClusterDraws,
            intercepts=_PER_CLUSTER,
            effects=_PER_CLUSTER,
            spreads=ArrayOf(np.float64, "chains", "draws", 2, finite=True),
        )
    ),
)

BCF_FITS: dict[str, Field] = {
    "bayesian_causal_forest": fit_record(
        fits.BcfFit,
        **SAMPLED_FIT,
        posterior=_POSTERIOR,
        w_hat=per_row(),
        propensity_model=Maybe(Apart(fit_record(fits.SampledFit, **SAMPLED_FIT, posterior=_POSTERIOR))),
        cross_fitting=Record(CrossFitting, y=per_row(), seed=WHOLE, held_out=Derived(lambda _: None)),
        options=Record(
            BcfOptions,
            _check_options,
            None,
            **dict.fromkeys(("n_prognostic_trees", "n_effect_trees"), WHOLE),
            **dict.fromkeys(("n_burn", "n_samples", "n_thin", "n_chains"), WHOLE),
            heteroskedastic=FLAG,
            likelihood_power=REAL,
        ),
        weighs_rows=FLAG,
    )
}
