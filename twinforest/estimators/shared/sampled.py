"""What the estimators that sample a posterior share: judging its chains, and reading new rows and their clusters."""

from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from twinforest.core.bart import mixing
from twinforest.core.bart.engine import Query
from twinforest.core.bart.given import covariates_of, refuse_infinite
from twinforest.core.data import Sample
from twinforest.core.fits import SampledFit
from twinforest.core.machine import require_memory
from twinforest.core.messages import MixingWarning, counted, quoted, warn
from twinforest.core.tables import as_frame, as_series, has_names
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import is_scalar, refuse_missing
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator

SomeSampledFit = TypeVar("SomeSampledFit", bound=SampledFit)

_POOR_RHAT = 1.1
_MONITORED_ROWS = 256


class Sampled(Estimator[SomeSampledFit]):
    _threads_setting = "n_threads"
    _accepts_missing = True
    seed: Any
    sigma_: Array
    event_: Any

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
        traces = self.traces()
        return self._diagnosed(list(traces.values()), pd.Index(list(traces)))

    @documented
    def traces(self) -> dict[str, Array]:
        """Give the draws of the model's scalars.

        Returns
        -------
        dict of arrays
            Chains × draws of sigma and the model's other scales, where they are sampled, and of the rows' average
            prediction or effect.

        Examples
        --------
        $bart
        >>> list(fit.traces())
        ['sigma', 'mean_prediction']
        """
        varying = {name: draws for name, draws in self._parameters().items() if draws is not None and np.ptp(draws)}
        return varying | self._summary_traces()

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

    def _keep(self, fit: SomeSampledFit) -> Self:
        self.sigma_, self.event_ = fit.posterior.sigma.copy(), fit.event
        return super()._keep(fit)

    def _parameters(self) -> dict[str, Array | None]:
        """The draws of each scalar that the model may have."""
        raise NotImplementedError

    def _summary_traces(self) -> dict[str, Array]:
        raise NotImplementedError

    def _encode(self, X: Table | None) -> tuple[Array | None, pd.Index]:
        return super()._encode(None if X is None else covariates_of(X, self._sample.schema, self._fitted.formula))

    def _uses_gaps_in(self, column: int) -> bool:
        if not hasattr(self, "_fit"):
            return not self._follows_r()
        return bool(np.isnan(self._sample.X[:, self._sample.schema.find(column)[1]]).any())

    def _check_complete(self, matrix: Array, sample: Sample) -> None:
        refuse_infinite(matrix, sample.schema)

    def _diagnosed(self, traces: list[Array], index: pd.Index) -> pd.DataFrame:
        if self._fitted.posterior.sigma.shape[1] < mixing.FEWEST_DRAWS:
            raise ValueError(f"Diagnostics need {mixing.FEWEST_DRAWS} draws in each chain. Raise n_samples.")
        measures = {"rhat": mixing.rhat, "ess_bulk": mixing.bulk_ess, "ess_tail": mixing.tail_ess}
        return pd.DataFrame({name: map(measure, traces) for name, measure in measures.items()}, index)

    def _warn_if_not_mixed(self, fit: SampledFit, chains: str = "The chains") -> None:
        if fit.posterior.sigma.shape[1] < mixing.FEWEST_DRAWS:
            return
        monitored = self._monitored(fit, spaced_rows(fit))
        rhats = {name: mixing.rhat(draws) for name, draws in monitored.items()}
        if poor := [f"{name} is {rhat:.2f}" for name, rhat in rhats.items() if rhat > _POOR_RHAT]:
            warn(
                f"{chains} have not mixed: R-hat of {' and of '.join(poor)}, above {_POOR_RHAT}. Intervals may be "
                "off. Raise n_burn, and n_samples together with n_thin; diagnostics() has more.",
                MixingWarning,
            )

    def _monitored(self, fit: SampledFit, rows: Array) -> dict[str, Array]:
        """The draws on which mixing is judged, by name. Averages are taken over `rows` alone, to save time."""
        spread = {} if fit.posterior.tau is None else {"tau": fit.posterior.tau}
        if fit.event is None:
            return {"sigma": fit.posterior.sigma} | spread
        mean_fit = fit.posterior.average(fit.training_query("latent", rows, self._threads), 0.95)[0]
        return {"the mean fit": mean_fit} | spread

    def _offset_for(self, X: Table | None, offset: Vector | None) -> Vector | None:
        formula = self._fitted.formula
        return formula.offset(X) if formula and X is not None and offset is None else self._aligned(offset, "offset", X)

    def _cluster_labels(self, clusters: Vector, X: Table | None, num_rows: int) -> pd.Series:
        """A name is that of a column of X, and any other single value is the cluster of all rows."""
        if isinstance(clusters, str) and has_names(X) and clusters in as_frame(X, "X"):
            clusters = as_frame(X, "X")[clusters]
        elif isinstance(clusters, str) and self._cluster_numbers(pd.Series([clusters]))[0] < 0:
            raise ValueError(f"clusters={clusters!r} is neither a column of X nor a cluster of the fit.")
        labels = [clusters] * num_rows if is_scalar(clusters) else self._aligned(clusters, "clusters", X)
        refuse_missing(series := as_series(labels, "clusters", num_rows), "clusters")
        return series

    def _cluster_numbers(self, labels: pd.Series) -> Array:
        """-1 for a cluster that the fit has not seen."""
        known = self._fitted.cluster_labels
        if known is None:
            raise ValueError("The fit had no clusters. Leave out clusters=.")
        numbers = known.astype(object).get_indexer(labels.astype(object))
        if (alike := (numbers < 0) & labels.astype(str).isin(known.astype(str)).to_numpy()).any():
            raise ValueError(
                f"clusters has {quoted(labels[alike].unique())}, where the fit has {quoted(known)}. "
                "Give the labels the type that they had in the fit."
            )
        return numbers

    def _draws(self, query: Query) -> Array:
        require_memory(
            8 * self.sigma_.size * len(query.X),
            f"Holding {counted(self.sigma_.size, 'draw')} of {counted(len(query.X))}",
            "Ask for fewer rows, or use predict or estimate, which never hold all draws.",
        )
        return self._fitted.posterior.draws(query)


def spaced_rows(fit: SampledFit) -> Array:
    """Enough of the training rows to judge the chains by."""
    rows = np.flatnonzero(fit.has_weight)
    return rows[:: -(-len(rows) // _MONITORED_ROWS)]
