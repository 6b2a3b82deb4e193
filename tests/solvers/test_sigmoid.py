import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from stream_clf.solvers.sigmoid import fit_sigmoid


@pytest.mark.parametrize("noise", [1.0, 0.0], ids=["overlapping", "separated"])
@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-6, 0), (1e3, 1e9)])
def test_it_is_logistic_regression_on_platts_targets(scale, origin, noise):
    random = np.random.default_rng(0)
    z = np.sort(random.normal(size=200))
    y = z + noise * random.logistic(size=200) > 0.3
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    reference.fit(np.tile(z, 2)[:, None], np.repeat([0, 1], 200), np.append(1 - targets, targets))
    margins = z * scale + origin
    slope, intercept, *_ = fit_sigmoid(np.column_stack([margins, margins, ~y, y]))
    expected = reference.predict_proba(z[:, None])[:, 1]
    np.testing.assert_allclose(expit(slope * margins + intercept), expected, atol=1e-7)


def test_one_bin_gives_its_smoothed_share():
    slope, intercept, *_ = fit_sigmoid(np.array([[0.3, 0.3, 6, 2]]))
    assert (slope, expit(intercept)) == (0, pytest.approx((6 / 8 + 2 * 3 / 4) / 8))


def test_infinite_margins_count_as_just_beyond_the_finite_ones():
    bins = np.array(
        [[-np.inf, -np.inf, 5, 1], [-2, -2, 3, 2], [4, 4, 2, 3], [np.inf, np.inf, 1, 5]]
    )
    found = fit_sigmoid(bins)
    assert found[2:] == (-3, 5)
    bins[0, :2], bins[3, :2] = -3, 5
    assert found[:2] == fit_sigmoid(bins)[:2]
