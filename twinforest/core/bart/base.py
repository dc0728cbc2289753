"""What `Bart` and `CausalBart` share."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core.bart import mixing
from twinforest.core.bart.data import BartData, Outcome, columns_to_keep
from twinforest.core.bart.options import BartOptions, Chi, check_options
from twinforest.core.bart.posterior import Posterior, Query
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.estimator import Estimator
from twinforest.core.machine import require_memory
from twinforest.core.messages import MixingWarning, counted, warn
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import check_numbers_or_scalar

CLASSIC = {"n_trees": 200, "n_burn": 100, "n_samples": 1000, "n_chains": 1, "k": 2.0, "start": "leaves"}
_POOR_RHAT = 1.1
_MONITORED_ROWS = 256
_BYTES_PER_KEPT_TREE = 80


@dataclass(frozen=True)
class Design:
    """The training rows as the sampler's columns. `offset` has one value if it is the same for all rows."""

    X: Array
    offset: Array
    names: list[str]
    kept: Array
    """Which of the encoded columns X holds."""


@dataclass(kw_only=True, eq=False, repr=False)
class BaseBart(Estimator):
    """The settings are those of `dbarts::bart2`, in snake_case; docs/bart.md describes each."""

    n_trees: int = 75
    n_burn: int = 500
    n_samples: int = 500
    n_chains: int = 4
    n_thin: int = 1
    n_cuts: Any = 100
    use_quantiles: bool | None = None
    k: float | Chi | None = None
    power: float = 2.0
    base: float = 0.95
    sigest: float | None = None
    sigdf: float = 3.0
    sigquant: float = 0.9
    split_probs: Any = None
    proposal_probs: dict[str, float] | None = None
    exact_change: bool = False
    start: str = "prior"
    n_threads: int | None = None
    seed: Any = None
    match_r: bool = False

    @classmethod
    def classic(cls, **changes: Any) -> Self:
        """With the defaults and the start of `dbarts::bart`."""
        return cls(**{**CLASSIC, **changes})

    def split_counts(self) -> Array:
        """chains × draws × columns: how many splits the trees have on each encoded column."""
        kept_counts = self._fitted.split_counts()
        counts = np.zeros((*kept_counts.shape[:2], len(self._design.kept)), np.int64)
        counts[:, :, self._design.kept] = kept_counts
        return counts

    def variable_importance(self) -> pd.Series:
        """Each column's share of all splits."""
        counts = self.split_counts().sum(axis=(0, 1))
        return pd.Series(counts / max(1, counts.sum()), index=self._design.names, name="importance")

    def diagnostics(self) -> pd.DataFrame:
        """Rank-normalised R-hat and effective sample sizes of each quantity of `traces`."""
        if self._fitted.sigma.shape[1] < mixing.FEWEST_DRAWS:
            raise ValueError(f"Diagnostics need {mixing.FEWEST_DRAWS} draws in each chain. Raise n_samples.")
        measures = {"rhat": mixing.rhat, "ess_bulk": mixing.bulk_ess, "ess_tail": mixing.tail_ess}
        traces = self.traces()
        return pd.DataFrame({name: map(measure, traces.values()) for name, measure in measures.items()}, list(traces))

    def traces(self) -> dict[str, Array]:
        """chains × draws of the model's scalars: sigma and k where they are sampled, and the rows' average."""
        sampled = {"sigma": self._fitted.sigma, "k": self._fitted.k}
        return {**{name: draws for name, draws in sampled.items() if np.ptp(draws)}, **self._average_trace()}

    def to_arviz(self) -> Any:
        """The traces as ArviZ's posterior group."""
        try:
            import arviz
        except ImportError:
            raise ImportError("to_arviz needs ArviZ. Run `pip install arviz`.") from None
        convert = getattr(arviz, "convert_to_inference_data", None) or arviz.convert_to_datatree  # ArviZ 1 has trees.
        return convert(self.traces())

    def _average_trace(self) -> dict[str, Array]:
        raise NotImplementedError

    def _sampler_weights(self, sample: Sample) -> Array:
        assert sample.weights is not None
        return sample.weights

    def _sample_posterior(self, data: BartData, options: BartOptions) -> Posterior:
        raise NotImplementedError

    def _sample_main_posterior(self, data: BartData, options: BartOptions) -> Posterior:
        """The one whose options are the estimator's own settings, unlike those of the short fits behind an average."""
        return self._sample_posterior(data, options)

    def _fit(
        self, sample: Sample, X: Array, names: list[str], outcome: Outcome, offset: Vector | None, seed: Any
    ) -> None:
        match_r, probit = self._follows_r(), outcome.event is not None
        offsets = check_numbers_or_scalar(
            0.0 if offset is None else sample.align(offset, "offset"), "offset", sample.num_rows
        )
        departures = set(outcome.departures)
        rows: Any = slice(None)
        if sample.weights is not None and not sample.weights.all():
            if not match_r:
                rows = sample.weights > 0
                departures.add(Departure.ZERO_WEIGHTS)
            elif probit:
                raise ValueError("dbarts gives only NaN for a binary outcome with zero weights. Remove those rows.")
        runaway_k = probit and self.k is None and self.start == "prior"
        if runaway_k and not match_r:
            departures.add(Departure.BINARY_K)
        kept = columns_to_keep(X[rows], sample)
        given = {**self.get_params(deep=False), "seed": seed}
        options = check_options(given, names, kept, Chi() if runaway_k and match_r else 2.0)
        num_draws = options.n_chains * options.draws_per_chain
        require_memory(
            _BYTES_PER_KEPT_TREE * num_draws * options.n_trees,
            f"Keeping {counted(num_draws, 'draw')} of {counted(options.n_trees, 'tree')}",
            "Lower n_samples or n_trees, or raise n_thin.",
        )

        design = Design(X if kept.all() else X[:, kept], offsets if np.ptp(offsets) else offsets[:1], names, kept)
        weights = None if sample.weights is None else self._sampler_weights(sample)[rows]
        data = BartData(design.X[rows], outcome.values[rows], weights, offsets[rows], probit)
        posterior = self._sample_main_posterior(data, options)
        if not (np.isfinite(posterior.sigma).all() and np.isfinite(posterior.k).all()):
            raise ValueError("The sampler gave NaN. Remove rows of weight 0, and check sigest and the prior on k.")
        if isinstance(self.seed, RStream) and posterior.stream_state is not None:
            self.seed.set_state(posterior.stream_state)
        self._keep(posterior, sample, options.seed, tuple(sorted({*departures, *posterior.departures})))
        self._design = design
        self.sigma_, self.k_, self.sigest_ = posterior.sigma.copy(), posterior.k.copy(), posterior.sigest
        self.event_ = outcome.event
        self._warn_if_not_mixed()

    def _warn_if_not_mixed(self) -> None:
        if self.sigma_.shape[1] < mixing.FEWEST_DRAWS:
            return
        rows = np.flatnonzero(self._counted_rows())
        rhats = {
            name: mixing.rhat(draws)
            for name, draws in self._monitored(rows[:: -(-len(rows) // _MONITORED_ROWS)]).items()
        }
        if poor := [f"{name} is {rhat:.2f}" for name, rhat in rhats.items() if rhat > _POOR_RHAT]:
            warn(
                f"The chains have not mixed: R-hat of {' and of '.join(poor)}, above {_POOR_RHAT}. Intervals may be "
                "off. Raise n_burn, and n_samples together with n_thin; diagnostics() has more.",
                MixingWarning,
            )

    def _monitored(self, rows: Array) -> dict[str, Array]:
        """The draws on which mixing is judged, by name. Averages are taken over `rows` alone, to save time."""
        if self.event_ is None:
            return {"sigma": self.sigma_}
        return {"the mean fit": self._fitted.average(self._training_query("latent", rows), 0.95)[0]}

    def _training_query(self, quantity: Any, rows: Any = slice(None)) -> Query:
        design = self._design
        return Query(
            design.X[rows],
            np.broadcast_to(design.offset, len(design.X))[rows],
            quantity,
            np.arange(len(design.X))[rows],
        )

    def _new_query(self, quantity: Any, X: Array | None, offset: Vector | None) -> Query:
        """X has every encoded column, or is None for the training rows."""
        if X is None and offset is None:
            return self._training_query(quantity)
        if offset is None and len(self._design.offset) > 1:
            raise ValueError("The fit had an offset for each row, so new rows need theirs. Pass offset=.")
        X = self._design.X if X is None else X[:, self._design.kept]
        given = self._design.offset[0] if offset is None else offset
        return Query(X, check_numbers_or_scalar(given, "offset", len(X)), quantity)

    def _draws(self, query: Query) -> Array:
        require_memory(
            8 * self.sigma_.size * len(query.X),
            f"Holding {counted(self.sigma_.size, 'draw')} of {counted(len(query.X))}",
            "Ask for fewer rows, or use predict or estimate, which never hold all draws.",
        )
        return self._fitted.draws(query)

    def _counted_rows(self) -> Array:
        weights = self._sample.weights
        return np.ones(self._sample.num_rows, bool) if weights is None else weights > 0
