"""`BartSampler`."""

import copy
import dataclasses
import os
from dataclasses import InitVar, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.alignment import align_rows, labels_of
from twinforest.core.bart.data import BartData, check_response
from twinforest.core.bart.engine import BartEngine
from twinforest.core.bart.given import covariates_of, read_given, refuse_infinite
from twinforest.core.bart.node_table import node_table
from twinforest.core.bart.options import Chi, check_k, check_positive
from twinforest.core.bart.setup import Columns, Problem, check_offset, set_up
from twinforest.core.data import Sample
from twinforest.core.defaults import without_defaults
from twinforest.core.departures import Departure
from twinforest.core.fits import SamplerFit
from twinforest.core.machine import require_memory, thread_count
from twinforest.core.messages import counted, quoted
from twinforest.core.streams import RStream
from twinforest.core.tables import as_frame, as_series, has_names
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers, check_numbers_or_scalar, check_weights, is_scalar, refuse_missing
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator, estimator
from twinforest.native.bart.engine import NativeBart

_NO_LATENTS_TO_SCALE = "dbarts gives only NaN for a binary outcome with zero weights. Remove those rows."


class SamplerDraws(NamedTuple):
    """What one run of a `BartSampler` kept. Each array begins with chains × draws.

    Attributes
    ----------
    sigma : array
        The noise's standard deviation.
    train : array
        The fit of each training row with its offset, on the latent scale under probit.
    test : array or None
        The same for the test rows, if there are any.
    varcount : array of int
        The number of splits on each encoded column.
    k : array
        It is the same in all draws unless it has a prior.

    Examples
    --------
    >>> from twinforest import BartSampler, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> BartSampler(data.X, data.y, seed=1).run(10, 5).train.shape
    (4, 5, 200)
    """

    sigma: Array
    train: Array
    test: Array | None
    varcount: Array
    k: Array


@estimator
class BartSampler:
    """A BART sampler that you step by hand, with the draws of `dbarts::dbarts`.

    Its response, offset, weights, covariates and priors can change between sweeps, so that it can be one block of a
    Gibbs sampler of your own. It starts from single leaves. Weights are precisions, also under probit.

    Parameters
    ----------
    $formula
    test : table
        Rows whose fits each run gives too. dbarts' `test`.
    sample_weight : vector
        Precisions: a row's noise has variance sigma² / weight. dbarts' `weights`.
    offset : number or vector
        A known part of each row's mean, on the latent scale under probit.
    offset_test : number or vector
        That of the test rows. By default they follow `offset`, if both are given. dbarts' `offset.test`.
    n_burn : int
        The default of `run`'s `n_burn`.
    n_samples : int
        The default of `run`'s `n_samples`, and how many draws `keep_trees` keeps.
    n_thin : int
        The number of sweeps behind each draw, kept or not.
    resid_prior : {"chisq", "fixed"}
        Whether sigma is sampled, or stays at what `sigma` or `set_sigma` last gave.
    keep_trees : bool
        Keep the trees of the latest `n_samples` draws, for `predict` and `get_trees`. dbarts' `keepTrees`.
    seed : int or RRandom
        A number is dbarts' `rngSeed`. An `RRandom` is R's global stream, which the sampler draws from as it goes, in
        turn with your own code. By default a fresh seed is drawn.

    Examples
    --------
    $sampler
    >>> _ = sampler.run(100, 0)
    >>> for _ in range(3):
    ...     sampler.set_offset(2.5 * w)
    ...     draws = sampler.run(0, 1)
    >>> draws.sigma.shape
    (2, 1)
    """

    _stored_as = "bart_sampler"

    X: InitVar[Table | str] = field(kw_only=False)
    y: InitVar[Vector] = field(kw_only=False)
    test: InitVar[Table | None] = None
    sample_weight: InitVar[Vector | None] = None
    offset: InitVar[Vector | None] = None
    offset_test: InitVar[Vector | None] = None
    event: InitVar[Any] = None

    n_trees: int = 75
    n_burn: int = 200
    n_samples: int = 800
    n_chains: int = 4
    n_thin: int = 1
    n_cuts: Any = 100
    use_quantiles: bool | None = None
    k: float | Chi | None = None
    power: float = 2.0
    base: float = 0.95
    resid_prior: str = "chisq"
    sigma: float | None = None
    sigdf: float = 3.0
    sigquant: float = 0.9
    split_probs: Any = None
    proposal_probs: dict[str, float] | None = None
    exact_change: bool = False
    keep_trees: bool = False
    n_threads: int | None = None
    seed: Any = None
    match_r: bool = False

    _engine_format = staticmethod(Estimator._engine_format)
    _follows_r = Estimator._follows_r
    _our_defaults = Estimator._our_defaults

    def __post_init__(
        self, X: Any, y: Any, test: Any, sample_weight: Any, offset: Any, offset_test: Any, event: Any
    ) -> None:
        match_r = self._follows_r()  # type: ignore[misc]
        given = read_given(X, y, match_r, sample_weight=sample_weight, offset=offset)
        sample, offset = given.sample, given.per_row["offset"]
        response = check_response(given.per_row["y"], sample, event, match_r)
        problem = Problem(Columns.of(sample), response, sample.weights, check_offset(offset, sample))
        chosen = self.get_params() | {"sigest": self.sigma, "n_thin": 1, "match_r": match_r}
        data, options, matrix, departures = set_up(problem, chosen, self._our_defaults(), keeps_rows=True)  # type: ignore[misc]
        seed = self.seed if isinstance(self.seed, RStream) else options.seed
        thinning = settings.whole_number("n_thin", self.n_thin)
        options = replace(options, seed=seed, n_thin=thinning, start="leaves", precise_latents=True)
        self._keep(
            SamplerFit(
                sample=sample,
                seed=seed,
                departures=tuple(sorted({*given.departures, *departures})),
                event=response.event,
                formula=given.formula,
                layout=matrix.layout,
                options=options,
                chains=self._engine().start(data, options, settings.flag("keep_trees", self.keep_trees)),
            )
        )
        self._take_test(*self._checked_test(test, offset_test, offset, sample.num_rows))

    @property
    def seed_(self) -> Any:
        """The seed, which is a fresh number if none was given."""
        return self._fit.seed

    @property
    def event_(self) -> Any:
        """The value of y whose probability is modelled, or None for a continuous outcome."""
        return self._fit.event

    @property
    def departures_(self) -> tuple[Departure, ...]:
        """Where the sampler has so far differed from R's on purpose."""
        return tuple(sorted({*self._fit.departures, *self._fit.chains.departures}))

    @documented
    def run(self, n_burn: int | None = None, n_samples: int | None = None) -> SamplerDraws:
        """Sweep on from where the chains stand.

        Parameters
        ----------
        n_burn : int
            How many draws to pass over. By default the sampler's `n_burn`.
        n_samples : int
            How many to keep after those. By default the sampler's `n_samples`.

        Returns
        -------
        SamplerDraws
            `sigma`, `train`, `test`, `varcount` and `k`.

        Examples
        --------
        $sampler
        >>> sampler.run(100, 100).sigma.mean().round(1).item()
        1.7
        """
        fit = self._fit
        n_burn = settings.whole_number("n_burn", self.n_burn if n_burn is None else n_burn, least=0)
        n_samples = settings.whole_number("n_samples", self.n_samples if n_samples is None else n_samples, least=0)
        if n_samples > 1:
            num_rows = fit.sample.num_rows + (0 if fit.test is None else len(fit.test))
            require_memory(8 * fit.options.n_chains * n_samples * num_rows, "Holding the fits", "Lower n_samples.")
        test = None if fit.test is None else fit.layout.expand(fit.test)
        sigma, k, train, counts, test = fit.chains.run(n_burn, n_samples, test, self._threads)
        if test is not None and fit.offset_test is not None:
            test += fit.offset_test
        return SamplerDraws(sigma, train, test, fit.layout.by_source(counts), k)

    @documented
    def set_response(self, y: Vector) -> None:
        """Replace the outcome. A continuous one is rescaled, and a binary one has its latent variables drawn anew.

        Parameters
        ----------
        y : vector
            The new outcome, of the same kind as the first.

        Examples
        --------
        $sampler
        >>> sampler.set_response(y - 2.5 * w)
        """
        self._fit.chains.set_response(self._outcome(y, self._fit.sample))

    @documented
    def set_offset(self, offset: Vector | None, update_scale: bool = False) -> None:
        """Replace the offset, and that of the test rows if they follow it.

        Parameters
        ----------
        offset : number, vector or None
            The new offset. Test rows can follow a vector only if there are as many of them, and else get none.
        update_scale : bool
            Fit the working scale to the new y - offset. That changes the prior, so keep it to the burn-in.

        Examples
        --------
        $sampler
        >>> sampler.set_offset(2.5 * w, update_scale=True)
        """
        fit = self._fit
        values = check_offset(0.0 if offset is None else offset, fit.sample)
        assert values is not None
        fit.chains.set_offset(values, settings.flag("update_scale", update_scale))
        if fit.inherits_offset and fit.test is not None:
            fit.offset_test = values[:1] if is_scalar(offset) else values if len(values) == len(fit.test) else None

    @documented
    def set_weights(self, sample_weight: Vector) -> None:
        """Replace the weights.

        Parameters
        ----------
        sample_weight : vector
            The rows' new precisions.

        Examples
        --------
        $sampler
        >>> sampler.set_weights(1.0 + w)
        """
        fit = self._fit
        weights = self._weights(np.ones(fit.sample.num_rows) if sample_weight is None else sample_weight, fit.sample)
        assert weights is not None
        fit.chains.set_weights(weights)
        fit.sample = replace(fit.sample, weights=weights)

    @documented
    def set_sigma(self, sigma: Vector) -> None:
        """Set sigma. Unless `resid_prior` is "fixed" or the model probit, it is drawn again after the next trees.

        Parameters
        ----------
        sigma : number or vector
            One value for all chains or one for each, in the outcome's units.

        Examples
        --------
        $sampler
        >>> sampler.set_sigma([1.0, 2.0])
        >>> sampler.get_sigmas().round(6).tolist()
        [1.0, 2.0]
        """
        values, count = [check_positive("sigma", each) for each in np.ravel(sigma).tolist()], self._fit.options.n_chains
        if len(values) not in (1, count):
            raise ValueError(f"sigma has {counted(len(values), 'value')}, but there are {counted(count, 'chain')}.")
        self._fit.chains.set_sigma(np.resize(values, count))

    @documented
    def set_model(
        self,
        *,
        k: float | Chi | None = None,
        power: float | None = None,
        base: float | None = None,
        sigdf: float | None = None,
        sigquant: float | None = None,
    ) -> None:
        """Change some of the priors. The others stay.

        Examples
        --------
        $sampler
        >>> sampler.set_model(k=3)
        >>> sampler.run(0, 1).k.tolist()
        [[3.0], [3.0]]
        """
        now = self._fit.options
        options = replace(
            now,
            k=now.k if k is None else check_k(k),
            power=now.power if power is None else check_positive("power", power),
            base=now.base if base is None else settings.number_in("base", base, 0, 1),
            sigdf=now.sigdf if sigdf is None else check_positive("sigdf", sigdf),
            sigquant=now.sigquant if sigquant is None else settings.number_in("sigquant", sigquant, 0, 1),
        )
        self._fit.chains.set_model(options)
        self._fit.options = options

    @documented
    def set_predictor(
        self, X: Table, column: Any = None, force_update: bool | None = None, update_cut_points: bool = False
    ) -> bool:
        """Replace the covariates, or some of them. The rows go down the same trees anew.

        Parameters
        ----------
        X : table or vector
            The new values for every training row.
        column : name or position, or a list of them
            Which covariates X holds. By default all.
        force_update : bool
            Prune any leaf that would be empty, and else refuse the change. By default only all of X is forced.
        update_cut_points : bool
            Place the replaced columns' cuts anew. Each rule keeps its position among them.

        Returns
        -------
        bool
            Whether the change was made.

        Examples
        --------
        $sampler
        >>> _ = sampler.run(50, 0)
        >>> sampler.set_predictor(0 * w, column=0)
        False
        """
        fit, forces = self._fit, column is None if force_update is None else force_update
        encoded, replaced = self._replaced(fit.sample.X, fit.sample.align(X, "X"), column)
        flags = settings.flag("force_update", forces), settings.flag("update_cut_points", update_cut_points)
        is_made = fit.chains.set_predictor(
            fit.layout.expand(encoded), np.flatnonzero(replaced[fit.layout.sources]), *flags
        )
        if is_made:
            fit.sample = replace(fit.sample, X=encoded)
        return is_made

    @documented
    def set_test_predictor(self, X: Table | None, column: Any = None, *, offset: Vector | None = None) -> None:
        """Replace the test rows, or some of their covariates.

        Parameters
        ----------
        X : table, vector or None
            The new values, or None for no test rows.
        column : name or position, or a list of them
            Which covariates X holds. By default all.
        offset : number or vector
            The test rows' new offset. By default it stays.

        Examples
        --------
        $sampler
        >>> sampler.set_test_predictor(X[:3])
        >>> sampler.run(0, 1).test.shape
        (2, 1, 3)
        """
        fit = self._fit
        if X is None:
            return self._take_test(None, None, False)
        if column is not None and fit.test is None:
            raise ValueError("The sampler has no test rows, so give all their covariates first.")
        test = self._encode(X) if column is None or fit.test is None else self._replaced(fit.test, X, column)[0]
        fit.layout.expand(test)
        if (own := self._offset_of(X, offset, len(test), "offset", column is None)) is not None:
            return self._take_test(test, own, False)
        if fit.offset_test is not None and len(fit.offset_test) not in (1, len(test)):
            raise ValueError("The test rows had an offset each, and there are now others. Pass offset=.")
        return self._take_test(test, fit.offset_test, fit.inherits_offset)

    @documented
    def set_test_offset(self, offset: Vector | None) -> None:
        """Replace the test rows' offset, which then no longer follows that of the training rows.

        Parameters
        ----------
        offset : number, vector or None
            The new offset.

        Examples
        --------
        $sampler
        >>> sampler.set_test_predictor(X[:3])
        >>> sampler.set_test_offset([1, 2, 3])
        """
        if (test := self._fit.test) is None:
            raise ValueError("The sampler has no test rows. Call set_test_predictor first.")
        self._take_test(test, self._offset_of(None, offset, len(test), "offset", False), False)

    @documented
    def set_data(
        self,
        X: Table,
        y: Vector,
        *,
        test: Table | None = None,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        offset_test: Vector | None = None,
    ) -> None:
        """Replace all the data, with any number of rows. The trees move to the nearest new cuts, and are pruned.

        Parameters
        ----------
        X : table
            With the same covariates as the first.
        test : table
            The new test rows. By default there are none.
        sample_weight : vector
            The new precisions. By default all are 1.
        offset_test : number or vector
            As in the constructor.

        Examples
        --------
        $sampler
        >>> sampler.set_data(X[:100], y[:100])
        >>> sampler.run(0, 1).train.shape
        (2, 1, 100)
        """
        fit, encoded, index = self._fit, self._encode(X), labels_of(X)
        if len(encoded) < 2:
            raise ValueError(f"X has {counted(len(encoded))}, but the sampler needs at least two.")
        has_index = index is not None
        sample = Sample(
            encoded, fit.sample.schema, index if has_index else pd.RangeIndex(len(encoded)), has_user_index=has_index
        )
        offsets = self._offset_of(X, offset, len(encoded), "offset", True)
        weights, outcome = self._weights(sample_weight, sample), self._outcome(y, sample)
        tested = self._checked_test(test, offset_test, offset if is_scalar(offset) else offsets, len(encoded))
        offsets = np.resize(0.0 if offsets is None else offsets, len(encoded))
        fit.chains.set_data(BartData(fit.layout.expand(encoded), outcome, weights, offsets, fit.event is not None))
        fit.sample = replace(sample, weights=weights)
        self._take_test(*tested)

    @documented
    def sample_trees_from_prior(self) -> None:
        """Draw new trees from the prior. Their leaves mean nothing until they are drawn too, by a sweep or the prior.

        Examples
        --------
        $sampler
        >>> sampler.sample_trees_from_prior()
        >>> len(sampler.get_trees()) > 2 * 20
        True
        """
        self._fit.chains.sample_trees_from_prior()

    @documented
    def sample_node_parameters_from_prior(self) -> None:
        """Draw the leaves' values from the prior, at the present k.

        Examples
        --------
        $sampler
        >>> sampler.sample_trees_from_prior()
        >>> sampler.sample_node_parameters_from_prior()
        >>> sampler.predict(X[:3]).shape
        (2, 1, 3)
        """
        self._fit.chains.sample_node_parameters_from_prior()

    @documented
    def get_latents(self) -> Array:
        """Give the probit model's latent variables, which include the offset.

        Returns
        -------
        array
            Chains × rows.

        Examples
        --------
        $data
        >>> twinforest.BartSampler(X, y > 0, n_chains=1, seed=1).get_latents().shape
        (1, 400)
        """
        if self._fit.event is None:
            raise ValueError("Only a binary outcome has latent variables.")
        return self._fit.chains.latents()

    @documented
    def get_sigmas(self) -> Array:
        """Give the present sigma.

        Returns
        -------
        array
            One value for each chain.

        Examples
        --------
        $sampler
        >>> sampler.get_sigmas().round(1).tolist()
        [1.7, 1.7]
        """
        self._require_continuous("sigma")
        return self._fit.chains.sigmas()

    @documented
    def get_sums_of_squared_residuals(self) -> Array:
        """Give the unweighted sum of squares of y less the present fit.

        Returns
        -------
        array
            One value for each chain.

        Examples
        --------
        $sampler
        >>> fits = sampler.run(10, 1).train[0, 0]
        >>> round(sampler.get_sums_of_squared_residuals()[0] / sum((y - fits) ** 2))
        1
        """
        self._require_continuous("residuals")
        return self._fit.chains.squared_residuals()

    @documented
    def predict(self, X: Table, offset: Vector | None = None) -> Array:
        """Give the fits of the current trees, or under `keep_trees` those of the kept draws. It draws nothing.

        Kept draws fill a ring of `n_samples` slots, and come in the order of those.

        Parameters
        ----------
        X : table
            The rows, with the sampler's covariates.
        offset : number or vector
            Added to the fits. The sampler's own offset is not.

        Returns
        -------
        array
            Chains × draws × rows, on the latent scale under probit.

        Examples
        --------
        $sampler
        >>> sampler.predict(X[:3]).shape
        (2, 1, 3)
        """
        fit, encoded = self._fit, self._encode(X)
        offsets = self._offset_of(X, offset, len(encoded), "offset", False)
        return fit.chains.predict(fit.layout.expand(encoded), self._threads) + (0.0 if offsets is None else offsets)

    @documented
    def get_trees(self) -> pd.DataFrame:
        """List the nodes of the trees that `predict` uses, in pre-order.

        Returns
        -------
        DataFrame
            As from `Bart.get_trees`.

        Examples
        --------
        $sampler
        >>> sampler.get_trees()["var"].unique().tolist()
        [-1]
        """
        return node_table(self._fit.chains.nodes(), self._fit.layout)

    @documented
    def copy(self) -> Self:
        """Make a sampler that goes on with the same draws, and with its own copy of a stream, which is its `seed`.

        Returns
        -------
        BartSampler
            It shares nothing with this one.

        Examples
        --------
        $sampler
        >>> bool((sampler.copy().run(5, 1).sigma == sampler.run(5, 1).sigma).all())
        True
        """
        return copy.deepcopy(self)

    @documented
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sampler as it stands to one file. `twinforest.load` gives one that goes on as `copy` does.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.

        Examples
        --------
        $sampler
        >>> sampler.save("sampler.twinforest")
        """
        from twinforest.storage.models.files import write_model  # It imports every engine, which a run does not need.

        write_model(self, path)

    @documented
    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """Give the settings with which the sampler was made.

        Parameters
        ----------
        deep : bool
            It has no effect, and is there as in scikit-learn.

        Returns
        -------
        dict
            Each setting by its name.

        Examples
        --------
        $sampler
        >>> sampler.get_params()["n_trees"]
        20
        """
        return {name: getattr(self, name) for name in self._get_param_names()}

    def __repr__(self) -> str:
        shown = (f", {name}={value!r}" for name, value in without_defaults(type(self), self.get_params()).items())
        return f"BartSampler(<{counted(self._fit.sample.num_rows)}>{''.join(shown)})"

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return [each.name for each in dataclasses.fields(cls)]

    @classmethod
    def _with_settings(cls, **chosen: Any) -> Self:
        sampler = cls.__new__(cls)
        vars(sampler).update(chosen)
        return sampler

    def _keep(self, fit: SamplerFit) -> Self:
        self._fit, self._threads = fit, thread_count(self.n_threads, "n_threads")
        self.seed = fit.seed if isinstance(fit.seed, RStream) else self.seed
        return self

    def _engine(self) -> BartEngine:
        return NativeBart()

    def _require_continuous(self, what: str) -> None:
        if self._fit.event is not None:
            raise ValueError(f"A binary outcome has no {what} of its own. get_latents gives its latent variables.")

    def _encode(self, X: Table) -> Array:
        schema = self._fit.sample.schema
        refuse_infinite(encoded := schema.encode(covariates_of(X, schema, self._fit.formula))[0], schema)
        return encoded

    def _replaced(self, encoded: Array, values: Table, column: Any) -> tuple[Array, Array]:
        """A copy with new values in some covariates, and the mask of the encoded columns that hold those."""
        schema, is_replaced = self._fit.sample.schema, np.full(encoded.shape[1], column is None)
        new: Any = self._encode(values) if column is None else as_frame(values, "X")
        if len(new) != len(encoded):
            raise ValueError(f"X has {counted(len(new))} in place of {len(encoded):,}. For other rows, use set_data.")
        if column is None:
            return new, is_replaced
        found, encoded = [schema.find(each) for each in (column if np.ndim(column) else [column])], encoded.copy()
        if has_names(values) and {each.name for each, _ in found} <= set(new):
            new = new[[each.name for each, _ in found]]
        if new.shape[1] != len(found):
            raise ValueError(f"X has {counted(new.shape[1], 'column')}, but column names {len(found)}.")
        for (each, block), (_, series) in zip(found, new.items(), strict=True):
            encoded[:, block], is_replaced[block] = each.encode(series.infer_objects()), True
        refuse_infinite(encoded, schema)
        return encoded, is_replaced

    def _outcome(self, y: Vector, sample: Sample) -> Array:
        y, event = sample.align(y, "y"), self._fit.event
        if event is None:
            return check_numbers(y, "y", sample.num_rows)
        refuse_missing(series := as_series(y, "y", sample.num_rows), "y")
        is_event = (series == event).to_numpy(np.float64)
        if series[is_event == 0].nunique() > 1 or not (is_event.any() or series.isin((0, 1)).all()):
            raise ValueError(f"y must be {event!r} or one other value, as at first, but has {quoted(series.unique())}.")
        return is_event

    def _weights(self, sample_weight: Vector | None, sample: Sample) -> Array | None:
        fit, weights = self._fit, check_weights(sample.align(sample_weight, "sample_weight"), sample.num_rows)
        if weights is not None and not weights.all():
            if fit.event is not None:
                raise ValueError(_NO_LATENTS_TO_SCALE)
            if not fit.options.match_r:
                fit.chains.departures.add(Departure.ZERO_WEIGHTS)
        return weights

    def _offset_of(self, X: Table | None, offset: Any, num_rows: int, name: str, by_formula: bool) -> Array | None:
        """It has one value if it was given as a number."""
        if offset is None and by_formula and self._fit.formula is not None:
            offset = self._fit.formula.offset(X)
        if offset is None:
            return None
        return check_numbers_or_scalar(
            align_rows(offset, labels_of(X), name), name, 1 if is_scalar(offset) else num_rows
        )

    def _checked_test(
        self, test: Table | None, offset_test: Any, offset: Any, num_rows: int
    ) -> tuple[Array | None, Array | None, bool]:
        """The test rows, their offset, and whether they follow the `offset` of the training rows."""
        if test is None:
            if offset_test is not None:
                raise ValueError("offset_test needs test rows. Pass test= too.")
            return None, None, False
        self._fit.layout.expand(encoded := self._encode(test))
        own = self._offset_of(test, offset_test, len(encoded), "offset_test", True)
        if own is not None or offset is None:
            return encoded, own, False
        if not is_scalar(offset) and len(encoded) != num_rows:
            raise ValueError(
                "There is an offset for each training row, so the test rows need theirs. Pass offset_test=."
            )
        return encoded, self._offset_of(test, offset, len(encoded), "offset", False), True

    def _take_test(self, test: Array | None, offset: Array | None, inherits_offset: bool) -> None:
        self._fit.test, self._fit.offset_test, self._fit.inherits_offset = test, offset, inherits_offset
