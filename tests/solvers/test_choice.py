import pytest

import stream_clf as sc
from stream_clf.kernels.losses import Logistic
from stream_clf.solvers.likelihood.choice import choose_solver
from stream_clf.solvers.likelihood.fit import Likelihood


@pytest.mark.parametrize(
    ("n_rows", "n_features", "settings", "expected"),
    [
        (500, 10, {}, ("irls", "hessian", False)),
        (10**7, 100, {}, ("irls", "hessian", False)),
        (10**7, 100, {"copies": 10}, ("irls", "hessian", False)),
        (10**7, 100, {"copies": 50}, ("irls", "hessian", True)),
        (10**7, 100, {"solver": "lbfgs"}, ("lbfgs", "blocks", False)),
        (60_000, 784, {"loss": None, "n_scores": 10}, ("lbfgs", "blocks", False)),
        (800_000, 47_000, {}, ("lbfgs", "diagonal", True)),
        (800_000, 47_000, {"l1": 1.0}, ("lbfgs", "diagonal", True)),
    ],
)
def test_the_shape_of_the_data_decides(n_rows, n_features, settings, expected):
    usual = {"loss": Logistic(), "l2": 1.0, "fit_intercept": True, "tol": 1e-8, "max_iter": 100}
    problem = Likelihood(n_rows=n_rows, n_features=n_features, **usual | settings)
    with sc.config(memory="2GB"):
        choice, stacks_first = choose_solver(problem), problem.stack_settings() is not None
    assert (choice.solver, choice.preconditioner, stacks_first) == expected
