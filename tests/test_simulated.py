import numpy as np
import pytest

from twinforest import RRandom, bridge, generate_causal_data, generate_causal_survival_data

DESIGNS = ["simple", "aw1", "aw2", "aw3", "aw3reverse", "ai1", "ai2", "kunzel", "nw1", "nw2", "nw3", "nw4"]


def check(generate, options, inexact=(), **data):
    """Every field equals R's, and the stream ends where R's does."""
    arguments = "".join(f", {name.replace('y_', 'Y_').replace('_', '.')} = {name}" for name in options | data)
    code = f"set.seed(3); c(suppressWarnings(grf::{generate.__name__}(301, 7{arguments})), following = runif(1))"
    expected, stream = bridge.run_r(code, bridge.R(packages="MASS"), **options, **data), RRandom(3)
    departing = {"match_r": True} if options["dgp"] == "type5" else {}
    drawn = generate(301, 7, **options, **data, **departing, seed=stream)
    assert stream.runif(1) == expected.pop("following")
    assert [drawn.dgp] == expected.pop("dgp")
    for name, values in expected.items():
        name = name if name == "X" else name.lower().replace(".", "_")
        np.testing.assert_allclose(getattr(drawn, name), values, rtol=0, atol=1e-13 * (name in inexact), err_msg=name)


@pytest.mark.parametrize("spreads", [{}, {"sigma_m": 0.7, "sigma_tau": 3.0, "sigma_noise": 0.3}], ids=len)
@pytest.mark.parametrize("dgp", DESIGNS)
def test_causal_data_is_grfs(dgp, spreads):
    check(generate_causal_data, {"dgp": dgp, **spreads}, ("X", "y", "m") if dgp == "kunzel" else ())


@pytest.mark.parametrize("dgp", ["simple1", "type1", "type2", "type3", "type4", "type5"])
def test_survival_data_is_grfs(dgp):
    options, truths = {"dgp": dgp, "n_mc": 500}, ("cate", "cate_prob")
    check(generate_causal_survival_data, options, truths)
    check(generate_causal_survival_data, options | {"rho": 0.4}, ("X", "y", *truths))
    check(generate_causal_survival_data, options | {"y_max": 2.5, "y0": 1.0}, truths, X=RRandom(1).runif((20, 5)))


def test_type5_censors_a_like_share_whatever_the_first_row():
    def spread_of_shares(match_r):
        drawn = [
            generate_causal_survival_data(5000, 5, n_mc=1, dgp="type5", seed=seed, match_r=match_r) for seed in range(6)
        ]
        return np.ptp([each.d.mean() for each in drawn]), drawn[0].departures

    (ours, departures), (rs, none) = spread_of_shares(False), spread_of_shares(True)
    assert ours < 0.02 < 0.05 < rs
    assert (departures, none) == (("censoring_covariate",), ())


def test_a_number_is_the_argument_of_set_seed():
    np.testing.assert_array_equal(generate_causal_data(9, 3, seed=4).y, generate_causal_data(9, 3, seed=RRandom(4)).y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: generate_causal_data(9, 4, dgp="nw1"), "For 'nw1', p must be a whole number from 5"),
        (lambda: generate_causal_data(9, 4, dgp="nw5"), "dgp must be one of"),
        (lambda: generate_causal_survival_data(9, 5, dgp="type1", X=-np.ones((9, 5))), "none below 0"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
