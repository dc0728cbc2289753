import numpy as np
import pytest

from twinforest import validation


def logistic(z):
    return 1 / (1 + np.exp(-z))


def written_out(kind, x1, x2, x3, x4, x5):
    """The propensity, baseline and effect."""
    sine, first, second = np.sin(np.pi * x1 * x2), (x1 + x2 + x3).clip(0), (x4 + x5).clip(0)
    return {
        "confounding": (0.25 * (1 + 20 * x1 * (1 - x1) ** 3), 2 * x1 - 1, 0),
        "smooth": (0.5, 0, (1 + logistic(20 * (x1 - 1 / 3))) * (1 + logistic(20 * (x2 - 1 / 3)))),
        "sharp": (0.5, 0, 4 * logistic(12 * (x1 - 0.5)) * logistic(12 * (x2 - 0.5))),
        "nie-wager-a": (sine.clip(0.1, 0.9), sine + 2 * (x3 - 0.5) ** 2 + x4 + x5 / 2, (x1 + x2) / 2),
        "nie-wager-b": (0.5, np.max([0 * x1, x1 + x2, x3], axis=0) + second, x1 + np.log(1 + np.exp(x2))),
        "nie-wager-c": (1 / (1 + np.exp(x2 + x3)), 2 * np.log(1 + np.exp(x1 + x2 + x3)), 1),
        "nie-wager-d": (1 / (1 + np.exp(-x1) + np.exp(-x2)), (first + second) / 2, first - second),
    }[kind]


@pytest.mark.parametrize("kind", [kind for kind in validation.DESIGNS if kind not in ("clustered", "observational")])
def test_each_design_follows_its_formulas(kind):
    data = validation.design(kind, n=200_000, p=6, noise=0).generate(1)
    propensity, baseline, effect = written_out(kind, *data.X.T[:5])
    np.testing.assert_allclose(data.y, baseline + (data.w - 0.5) * effect, atol=1e-12)
    np.testing.assert_allclose(data.effects, written_out(kind, *data.X_test.T[:5])[2], atol=1e-12)
    assert np.abs((data.w - propensity) @ np.c_[np.ones(200_000), data.X]).max() < 0.005 * 200_000
    assert data.average_effect == pytest.approx(np.mean(effect), abs=0.012)
    assert (data.X.min() < 0) == (kind[-2:] in ("-b", "-c", "-d"))


def test_effects_vary_by_cluster():
    data = validation.design("clustered", n=4000, noise=0, num_clusters=200).generate(1)
    own_effects = ((data.y - data.X[:, 1]) / (data.w - 0.5) - 1 - data.X[:, 0] / 2).reshape(200, 20)
    assert np.ptp(own_effects, axis=1).max() < 1e-12
    assert own_effects.std() == pytest.approx(1, abs=0.15)
    assert (np.ptp(data.clusters.reshape(200, 20), axis=1) == 0).all()


def test_test_points_are_fixed_unless_fresh_ones_are_asked_for():
    for fresh in (False, True):
        first, second = (validation.design("smooth", fresh_points=fresh).generate(seed) for seed in (1, 2))
        assert np.array_equal(first.X_test, second.X_test) != fresh


def test_bad_designs_are_refused():
    with pytest.raises(ValueError, match="p must be a whole number from 5"):
        validation.design("nie-wager-a", p=2)
    with pytest.raises(ValueError, match='must return "truth", or the fields of a Dataset'):
        validation.Design("mine", lambda rng: {"X": 1, "y": 1, "w": 1}).generate(0)
    with pytest.raises(ValueError, match="one finite effect for each of its 2 points"):
        validation.Design("mine", lambda rng: {"X": [1, 2], "y": 0, "w": 0, "effects": [1]}).generate(0)
    with pytest.raises(ValueError, match=r"must take \(rng, size\)"):
        validation.Design("mine", lambda rng, n: None, {"size": 3})


def test_the_observational_design_has_confounding_unequal_noise_and_its_effect_in_the_last_column():
    data = validation.design("observational", n=200_000, p=7).generate(1)
    first, last = data.X[:, 0], data.X[:, -1]
    np.testing.assert_allclose(np.polyfit(last, data.w, 1), [0.5, 0.25], atol=0.01)
    noise = (data.y - 2 * last - (data.w - 0.5) * 3 * last) / (0.5 + first)
    assert [noise[first < 0.2].std(), noise[first > 0.8].std(), noise.mean()] == pytest.approx([1, 1, 0], abs=0.015)
    assert (data.effects.tolist(), data.average_effect) == ((3 * data.X_test[:, -1]).tolist(), pytest.approx(1.5))


@pytest.mark.parametrize("kind", validation.DESIGNS)
def test_the_effect_size_changes_the_effect_and_nothing_else(kind):
    null, half, full = (validation.design(kind, effect_size=size).generate(1) for size in (0, 0.5, 1))
    assert (null.effects.any(), null.average_effect, full.effects.any()) == (False, 0, True)
    np.testing.assert_allclose(half.y, (null.y + full.y) / 2, atol=1e-12)
    validation.assert_same(half.truth, {"rows": full.effects / 2, "average": full.average_effect / 2})
    usual = null if kind == "confounding" else full
    np.testing.assert_array_equal(validation.design(kind).generate(1).y, usual.y)


def test_a_grid_has_a_design_for_each_combination():
    def mine(rng, n, shift, law):
        return {}

    designs = validation.grid(mine, n=range(10, 30, 10), shift=np.arange(4)[2:] * 0.1, law=[np.exp])
    assert [each.name for each in designs] == [f"mine n={n} shift={s} law=exp" for n in (10, 20) for s in (0.2, 0.3)]
    assert designs[1].parameters == {"n": 10, "shift": 0.3, "law": np.exp}
    built_in = validation.grid("smooth", n=[100], effect_size=[0, 1], noise=[2])
    assert [each.name for each in built_in] == [f"smooth n=100 p=5 effect_size={size} noise=2" for size in (0, 1)]
