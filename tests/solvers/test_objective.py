import numpy as np
import pytest
import scipy.sparse as sp

from stream_clf.data.arrays import as_dataset
from stream_clf.engine.budget import Footprint
from stream_clf.kernels.losses import Logistic, Probit
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.smooth.curvature import Blocks, Diagonal
from stream_clf.solvers.smooth.hessian import exact_curvature
from stream_clf.solvers.smooth.objective import Objective, RowLoss


@pytest.mark.slow
@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("loss", "n_scores"), [(Logistic(), 1), (Probit(), 1), (None, 3)])
def test_gradient_and_curvatures_pass_finite_differences(loss, n_scores, layout, precise):
    random = np.random.default_rng(0)
    X = random.normal(1, 1, (40, 3)) * (random.random((40, 3)) < 0.6)
    y = random.integers(max(n_scores, 2), size=40)
    theta, centre = random.normal(size=(4, n_scores)), X.mean(0)
    objective = Objective(RowLoss(loss, precise), np.zeros(4), 0.0, np.ones(4, bool), centre)
    steps = 1e-6 * np.eye(theta.size).reshape(-1, *theta.shape)
    subsets = [np.array(columns, int) for columns in ([0, 1, 2], [0, 2], [1], [])]
    measures = [exact_curvature(c, centre[c], n_scores, precise) for c in subsets]
    with as_dataset(layout(X), y, random.random(40), chunk_rows=16).passes(Footprint()) as passes:
        pairs = [[passes.run(objective.at(theta + s * step)) for s in (1, -1)] for step in steps]
        diagonal, blocks, *exact = (
            passes.run(objective.at(theta, measure))
            for measure in (Diagonal(centre, True), Blocks(centre, 0), *measures)
        )
    gradient = [(above.value - below.value) / 2e-6 for above, below in pairs]
    hessian = np.array([(above.gradient - below.gradient).ravel() / 2e-6 for above, below in pairs])
    np.testing.assert_allclose(diagonal.gradient.ravel(), gradient, atol=1e-6)
    np.testing.assert_allclose(diagonal.curvature.ravel(), hessian.diagonal(), atol=1e-6)
    hessian = hessian.reshape(4, n_scores, 4, n_scores)
    np.testing.assert_allclose(blocks.curvature, np.einsum("isjs->sij", hessian), atol=1e-6)
    for point in exact:
        terms = point.curvature.terms
        found = point.curvature.times(np.eye(len(terms) * n_scores))
        np.testing.assert_allclose(found.ravel(), hessian[terms][:, :, terms].ravel(), atol=1e-6)


@pytest.mark.parametrize("from_root", [False, True])
def test_of_aliased_columns_the_later_is_left_out_whatever_the_units(from_root):
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    columns = np.column_stack([1e-6 * a, 1e6 * b, a + b, 0 * a, a**2])
    free, noise = np.ones(5, bool), 1e-6 * np.linalg.norm(columns, axis=0)
    if from_root:
        factor = Cholesky.of_root(columns, free, noise)
    else:
        factor = Cholesky.of(columns.T @ columns, free, noise)
    assert (factor.kept.tolist(), factor.aliased.tolist()) == ([0, 1, 4], [2, 3])
    np.testing.assert_allclose(columns @ factor.null, 0, atol=1e-12)
    np.testing.assert_allclose(factor.solve(columns.T @ (a + a**2)), [1e6, 0, 0, 0, 1], 1e-9, 1e-9)
