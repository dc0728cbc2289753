"""What `Bart` and `CausalBart` share: sampling the posterior, and the methods that describe it."""

from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from twinforest.core.bart import mixing
from twinforest.core.bart.data import BartData, ModelMatrix, Response, columns_to_keep
from twinforest.core.bart.engine import BartEngine, Query
from twinforest.core.bart.options import BartOptions, Chi, check_options
from twinforest.core.data import Sample
from twinforest.core.defaults import at_defaults
from twinforest.core.departures import Departure
from twinforest.core.fits import BartFit
from twinforest.core.machine import require_memory
from twinforest.core.messages import MixingWarning, counted, warn
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import check_numbers_or_scalar
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator
from twinforest.native.bart.engine import NativeBart

SomeBartFit = TypeVar("SomeBartFit", bound=BartFit)

CLASSIC = {"n_trees": 200, "n_burn": 100, "n_samples": 1000, "n_chains": 1, "k": 2.0, "start": "leaves"}
_POOR_RHAT = 1.1
_MONITORED_ROWS = 256
_BYTES_PER_KEPT_TREE = 80


class BaseBart(Estimator[SomeBartFit]):
    _threads_setting = "n_threads"
    sigma_: Array
    k_: Array
    sigest_: float
    event_: Any

    @classmethod
    def classic(cls, **changes: Any) -> Self:
        """Make an estimator with the defaults and the start of `dbarts::bart`, and not those of `bart2`.

        Parameters
        ----------
        **changes
            Any settings of the class.

        Returns
        -------
        estimator
            Not yet fitted.

        Examples
        --------
        >>> import twinforest
        >>> twinforest.Bart.classic(seed=1).n_trees
        200
        """
        return cls(**{**CLASSIC, **changes})

    @documented
    def split_counts(self) -> Array:
        """Count the trees' splits on each encoded column. This is dbarts' `varcount`.

        Returns
        -------
        array of int
            Chains × draws × columns.

        Examples
        --------
        $bart
        >>> fit.split_counts().shape
        (2, 500, 5)
        """
        kept, kept_counts = self._fitted.matrix.kept, self._fitted.posterior.split_counts()
        counts = np.zeros((*kept_counts.shape[:2], len(kept)), np.int64)
        counts[:, :, kept] = kept_counts
        return counts

    @documented
    def variable_importance(self) -> pd.Series:
        """Give each column's share of all splits.

        Returns
        -------
        Series
            The share of each encoded column.

        Examples
        --------
        $bart
        >>> fit.variable_importance().round(1).to_dict()
        {'x0': 0.2, 'x1': 0.2, 'x2': 0.2, 'x3': 0.2, 'x4': 0.2}
        """
        counts = self.split_counts().sum(axis=(0, 1))
        return pd.Series(counts / max(1, counts.sum()), index=self._fitted.matrix.names, name="importance")

    @documented
    def diagnostics(self) -> pd.DataFrame:
        """Judge how well the chains have mixed (Vehtari et al. 2021).

        Returns
        -------
        DataFrame
            Rank-normalised `rhat`, `ess_bulk` and `ess_tail` for each quantity of `traces`.

        Examples
        --------
        $bart
        >>> fit.diagnostics()["rhat"].round(1).to_dict()
        {'sigma': 1.0, 'mean_prediction': 1.0}
        """
        if self._fitted.posterior.sigma.shape[1] < mixing.FEWEST_DRAWS:
            raise ValueError(f"Diagnostics need {mixing.FEWEST_DRAWS} draws in each chain. Raise n_samples.")
        measures = {"rhat": mixing.rhat, "ess_bulk": mixing.bulk_ess, "ess_tail": mixing.tail_ess}
        traces = self.traces()
        return pd.DataFrame({name: map(measure, traces.values()) for name, measure in measures.items()}, list(traces))

    @documented
    def traces(self) -> dict[str, Array]:
        """Give the draws of the model's scalars.

        Returns
        -------
        dict of arrays
            Chains × draws of sigma and k where they are sampled, and of the rows' average prediction or effect.

        Examples
        --------
        $bart
        >>> list(fit.traces())
        ['sigma', 'mean_prediction']
        """
        sampled = {"sigma": self._fitted.posterior.sigma, "k": self._fitted.posterior.k}
        return {**{name: draws for name, draws in sampled.items() if np.ptp(draws)}, **self._average_trace()}

    @documented
    def to_arviz(self) -> Any:
        """Convert the traces for ArviZ, which must be installed.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            The traces are its posterior group.

        Examples
        --------
        $bart
        >>> fit.to_arviz().posterior["sigma"].shape
        (2, 500)
        """
        try:
            import arviz
        except ImportError:
            raise ImportError("to_arviz needs ArviZ. Run `pip install arviz`.") from None
        convert = getattr(arviz, "convert_to_inference_data", None) or arviz.convert_to_datatree  # ArviZ 1 has trees.
        return convert(self.traces())

    def _engine(self) -> BartEngine:
        return NativeBart()

    def _keep(self, fit: SomeBartFit) -> Self:
        self.sigma_, self.k_, self.sigest_ = fit.posterior.sigma.copy(), fit.posterior.k.copy(), fit.posterior.sigest
        self.event_ = fit.event
        return super()._keep(fit)

    def _average_trace(self) -> dict[str, Array]:
        raise NotImplementedError

    def _sample_posterior(
        self,
        sample: Sample,
        columns: tuple[Array, list[str]],
        response: Response,
        weights: Array | None,
        offset: Vector | None,
        seed: Any,
    ) -> tuple[BartFit, BartOptions]:
        """`columns` are the sampler's, with their names, and `weights` are those that it is to see."""
        (X, names), match_r, probit = columns, self._follows_r(), response.event is not None
        offset = 0.0 if offset is None else sample.align(offset, "offset")
        offsets, departures = check_numbers_or_scalar(offset, "offset", sample.num_rows), set(response.departures)
        rows: Array | slice = slice(None)
        if sample.weights is not None and not sample.weights.all():
            if not match_r:
                rows = sample.weights > 0
                departures.add(Departure.ZERO_WEIGHTS)
            elif probit:
                raise ValueError("dbarts gives only NaN for a binary outcome with zero weights. Remove those rows.")
        given = {**self._settings(), "seed": seed, "match_r": match_r}
        runaway_k = probit and given["k"] is None and given["start"] == "prior"
        if runaway_k and not match_r:
            departures.add(Departure.BINARY_K)

        kept = columns_to_keep(X[rows], sample)
        defaults = self._our_defaults() | (CLASSIC if given["start"] == CLASSIC["start"] else {})
        options = check_options(
            given, names, kept, Chi() if runaway_k and match_r else 2.0, at_defaults(defaults, given)
        )
        num_draws = options.n_chains * options.draws_per_chain
        require_memory(
            _BYTES_PER_KEPT_TREE * num_draws * options.n_trees,
            f"Keeping {counted(num_draws, 'draw')} of {counted(options.n_trees, 'tree')}",
            "Lower n_samples or n_trees, or raise n_thin.",
        )
        matrix = ModelMatrix(X if kept.all() else X[:, kept], offsets if np.ptp(offsets) else offsets[:1], names, kept)
        weights = None if weights is None else weights[rows]
        data = BartData(matrix.X[rows], response.values[rows], weights, offsets[rows], probit)
        posterior = self._engine().sample(data, options, self._threads)
        if not (np.isfinite(posterior.sigma).all() and np.isfinite(posterior.k).all()):
            raise ValueError("The sampler gave NaN. Remove rows of weight 0, and check sigest and the prior on k.")
        if isinstance(seed, RStream) and posterior.stream_state is not None:
            seed.set_state(posterior.stream_state)
        fit = BartFit(
            sample=sample,
            seed=options.seed,
            departures=tuple(sorted({*departures, *posterior.departures})),
            match_r=match_r,
            matrix=matrix,
            posterior=posterior,
            event=response.event,
        )
        return fit, options

    def _warn_if_not_mixed(self) -> None:
        if self.sigma_.shape[1] < mixing.FEWEST_DRAWS:
            return
        rows = np.flatnonzero(self._fitted.has_weight)
        monitored = self._monitored(rows[:: -(-len(rows) // _MONITORED_ROWS)])
        rhats = {name: mixing.rhat(draws) for name, draws in monitored.items()}
        if poor := [f"{name} is {rhat:.2f}" for name, rhat in rhats.items() if rhat > _POOR_RHAT]:
            warn(
                f"The chains have not mixed: R-hat of {' and of '.join(poor)}, above {_POOR_RHAT}. Intervals may be "
                "off. Raise n_burn, and n_samples together with n_thin; diagnostics() has more.",
                MixingWarning,
            )

    def _monitored(self, rows: Array) -> dict[str, Array]:
        """The draws on which mixing is judged, by name. Averages are taken over `rows` alone, to save time."""
        fit = self._fitted
        if fit.event is None:
            return {"sigma": fit.posterior.sigma}
        return {"the mean fit": fit.posterior.average(fit.training_query("latent", rows, self._threads), 0.95)[0]}

    def _draws(self, query: Query) -> Array:
        require_memory(
            8 * self.sigma_.size * len(query.X),
            f"Holding {counted(self.sigma_.size, 'draw')} of {counted(len(query.X))}",
            "Ask for fewer rows, or use predict or estimate, which never hold all draws.",
        )
        return self._fitted.posterior.draws(query)
