import numpy as np
import pytest
import scipy.sparse as sp

from stream_clf.data.arrays import as_dataset
from stream_clf.engine.budget import Footprint
from stream_clf.kernels.losses import Logistic, Probit
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.smooth.curvature import Blocks, Diagonal, Hessian
from stream_clf.solvers.smooth.objective import Objective


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("loss", "n_scores"), [(Logistic(), 1), (Probit(), 1), (None, 3)])
def test_gradient_and_curvatures_pass_finite_differences(loss, n_scores, layout):
    random = np.random.default_rng(0)
    X = random.normal(1, 1, (40, 3)) * (random.random((40, 3)) < 0.6)
    y = random.integers(max(n_scores, 2), size=40)
    theta = random.normal(size=(4, n_scores))
    objective = Objective(loss, X.mean(0), np.zeros(4), 0.0, np.ones(theta.shape, bool))
    steps = 1e-6 * np.eye(theta.size).reshape(-1, *theta.shape)
    with as_dataset(layout(X), y, random.random(40), chunk_rows=16).passes(Footprint()) as passes:
        pairs = [[passes.run(objective.at(theta + s * step)) for s in (1, -1)] for step in steps]
        points = [passes.run(objective.at(theta, k)) for k in (Hessian(), Diagonal(), Blocks(0))]
    gradient = [(above.value - below.value) / 2e-6 for above, below in pairs]
    hessian = np.array([(above.gradient - below.gradient).ravel() / 2e-6 for above, below in pairs])
    blocks = np.einsum("isjs->sij", hessian.reshape(4, n_scores, 4, n_scores))
    np.testing.assert_allclose(points[0].gradient.ravel(), gradient, atol=1e-6)
    for point, expected in zip(points, (hessian, hessian.diagonal(), blocks), strict=True):
        np.testing.assert_allclose(point.curvature.ravel(), expected.ravel(), atol=1e-6)


def test_of_aliased_columns_the_later_is_left_out_whatever_the_units():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    columns = np.column_stack([1e-6 * a, 1e6 * b, a + b, 0 * a, a**2])
    factor = Cholesky.of(columns.T @ columns, np.ones(5, bool))
    assert factor.kept.tolist() == [0, 1, 4]
    np.testing.assert_allclose(factor.solve(columns.T @ (a + a**2)), [1e6, 0, 0, 0, 1], 1e-9, 1e-9)
