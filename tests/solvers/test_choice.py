import pytest

import stream_clf as sc
from stream_clf.kernels.losses import Logistic
from stream_clf.solvers.likelihood.choice import choose_solver
from stream_clf.solvers.likelihood.fit import Likelihood


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_scores", "l1", "asked", "expected"),
    [
        (500, 10, 1, 0, "auto", ("irls", "hessian", "zero")),
        (10**7, 100, 1, 0, "auto", ("irls", "hessian", "sample")),
        (10**7, 100, 1, 0, "lbfgs", ("lbfgs", "blocks", "zero")),
        (60_000, 784, 10, 0, "auto", ("lbfgs", "blocks", "zero")),
        (800_000, 47_000, 1, 0, "auto", ("lbfgs", "diagonal", "online")),
        (800_000, 47_000, 1, 1, "auto", ("lbfgs", "diagonal", "zero")),
    ],
)
def test_the_shape_of_the_data_decides(n_rows, n_features, n_scores, l1, asked, expected):
    loss = Logistic() if n_scores == 1 else None
    problem = Likelihood(loss, n_rows, n_features, n_scores, 1.0, l1, True, (), asked, 1e-8, 100)
    with sc.config(memory="2GB"):
        choice = choose_solver(problem)
    assert (choice.solver, choice.preconditioner, choice.start) == expected
