"""Rank-normalised R-hat and effective sample size (Vehtari, Gelman, Simpson, Carpenter & Bürkner 2021)."""

import numpy as np
from scipy import special

from twinforest.core.typing import Array

FEWEST_DRAWS = 8


def rhat(draws: Array) -> float:
    """The worse of the values for location and for spread. `draws` is chains × draws."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves))
    return float(np.fmax(_plain_rhat(_normal_scores(halves)), _plain_rhat(_normal_scores(folded))))


def bulk_ess(draws: Array) -> float:
    return _effective_size(_normal_scores(_split(draws)))


def tail_ess(draws: Array) -> float:
    return min(_effective_size(_split(draws <= limit).astype(float)) for limit in np.quantile(draws, [0.05, 0.95]))


def _split(draws: Array) -> Array:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Array) -> Array:
    _, positions, counts = np.unique(draws.ravel(), return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[positions].reshape(draws.shape)


def _variances(chains: Array) -> tuple[float, float]:
    """Within chains, and the estimate for the whole posterior."""
    within = chains.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(ddof=1)


def _plain_rhat(chains: Array) -> float:
    within, pooled = _variances(chains)
    return float(np.sqrt(pooled / within)) if within else np.inf if pooled else 1.0


def _effective_size(chains: Array) -> float:
    """With Geyer's initial monotone sequence."""
    length = chains.shape[1]
    within, pooled = _variances(chains)
    if not pooled:
        return float(chains.size)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)
    covariances = np.fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / length
    correlations = np.r_[1.0, 1 - (within - covariances[1:]) / pooled]
    pairs = correlations[: (length - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    stop = next(iter(np.flatnonzero(pairs <= 0)), len(pairs) - 1)
    time = 2 * np.minimum.accumulate(pairs[:stop]).sum() - 1 + max(0.0, correlations[2 * stop])
    return chains.size / max(time, 1 / np.log10(chains.size))
