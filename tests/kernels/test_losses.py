import numpy as np
import pytest
from scipy.special import log_expit, log_ndtr

from stream_clf.kernels.gradients import sum_losses
from stream_clf.kernels.losses import Hinge, Logistic, Probit, RoundedHinge

LOSSES = [Logistic(), Probit(), Hinge(1.0), Hinge(0.0), RoundedHinge(0.5)]
MARGINS = [-300.0, -40.0, -10.0, -6.01, -5.99, -1.3, -0.2, 0.3, 0.8, 1.2, 4.0, 9.0, 50.0]


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_slope_and_curvature_pass_finite_differences(loss):
    for margin in MARGINS:
        above, below = np.array(loss.terms(margin + 1e-5)), np.array(loss.terms(margin - 1e-5))
        np.testing.assert_allclose(loss.terms(margin)[1:], (above - below)[:2] / 2e-5, 1e-6, 1e-9)


@pytest.mark.parametrize(("loss", "log_cdf"), [(Logistic(), log_expit), (Probit(), log_ndtr)])
def test_compiled_values_are_exact_in_both_tails(loss, log_cdf):
    margins, values = np.array([MARGINS]), np.zeros(len(MARGINS))
    sum_losses(loss, margins, np.ones_like(margins), values)
    np.testing.assert_allclose(values, -log_cdf(MARGINS), rtol=1e-13)


def test_probit_far_on_the_wrong_side():
    assert [round(Probit().terms(m)[0], 1) for m in (-10, -40)] == [53.2, 804.6]
    assert Probit().terms(-1e9)[2] == pytest.approx(1.0)
