"""Fits on dense rows in memory, prediction and metrics."""

from functools import partial

import dask.array as da
import numpy as np
from scipy.special import log_softmax
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.metrics import roc_auc_score

import stream_clf as sc
from benchmarks.measure import Result, fastest, median, warm
from benchmarks.race import Race, binary_objective, ladder, logistic, scores


def dask_ml_newton(X, y):
    """dask-ml's Newton solver ignores the penalty, so races against it are unpenalised."""
    from dask_ml.linear_model import LogisticRegression

    return lambda tol: LogisticRegression(solver="newton", tol=tol).fit(X, y)


def dense_logistic(work):
    from glum import GeneralizedLinearRegressor

    X, y = work.dense

    def ours(tol):
        return sc.LogisticRegression(C=np.inf, tol=tol).fit(X, y)

    def glum(rows, tol):
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol)
        return model.fit(rows, y)

    def scikit(rows, tol):
        model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol)
        return model.fit(rows, y)

    def on_each_input(solver, fit):
        inputs = {"float64": X.astype(float), "float32": X}
        return {
            f"{solver}, {kind}": (partial(fit, rows), ladder(1e-2, 1e-7, 1))
            for kind, rows in inputs.items()
        }

    objective = binary_objective(logistic, X, y, 0.0)
    best = objective(ours(1e-13))  # with 20,000 rows a column, the training rows tell the accuracy
    race = Race("2,000,000 x 100: logistic to 1e-8", objective, best, 1e-8, work.dense)
    race.ours(ours, ladder(1e-3, 1e-9, 1))
    yield race.against("glum", 9.7, on_each_input("IRLS", glum))
    yield race.against("scikit-learn", None, on_each_input("newton-cholesky", scikit))
    blocks = da.from_array(X, chunks=(100_000, -1)), da.from_array(y, chunks=100_000)
    yield race.against("dask-ml", 30, {"Newton": (dask_ml_newton(*blocks), ladder(1e-1, 1e-4, 1))})


def gaussians(work):
    from dask_ml.naive_bayes import GaussianNB

    X, y = work.dense
    blocks = da.from_array(X, chunks=(100_000, -1)), da.from_array(y, chunks=100_000)

    def dask_ml():
        model = GaussianNB(classes=[0, 1]).fit(*blocks)
        return da.compute(model.theta_, model.sigma_, model.class_prior_)

    def solvers(kind, *names):
        return {f"scikit-learn {n}": lambda n=n: kind(solver=n).fit(X, y) for n in names}

    plain = {"scikit-learn": lambda: naive_bayes.GaussianNB().fit(X, y), "dask-ml": dask_ml}
    lda = solvers(discriminant_analysis.LinearDiscriminantAnalysis, "lsqr", "eigen")
    qda = solvers(discriminant_analysis.QuadraticDiscriminantAnalysis, "eigen")
    for name, kind, peers, target in [
        ("GaussianNB", sc.GaussianNB, plain, 6),
        ("LDA", sc.LinearDiscriminantAnalysis, lda, 6),
        ("QDA", sc.QuadraticDiscriminantAnalysis, qda, 3),
    ]:
        seconds, _ = warm(lambda kind=kind: kind().fit(X, y))
        yield Result(f"2,000,000 x 100: {name}", seconds, *fastest(peers), target)


def mnist_softmax(work):
    if work.public is None:
        return
    X, y = work.mnist("train")

    def objective(model):
        loss = -log_softmax(scores(model, X), axis=1)[np.arange(len(y)), y].sum()
        return loss + np.square(model.coef_.astype(float)).sum() / 2

    def ours(tol):
        return sc.LogisticRegression(tol=tol).fit(X, y)

    def scikit(solver):
        model = linear_model.LogisticRegression(solver=solver, max_iter=5000)
        return lambda tol: model.set_params(tol=tol).fit(X, y)

    race = Race(
        "MNIST: softmax to 1e-4", objective, objective(ours(1e-7)), 1e-4, work.mnist("t10k")
    )
    race.ours(ours, ladder(1e-1, 1e-7))
    solvers = {name: (scikit(name), ladder(3e-5, 1e-7)) for name in ("newton-cg", "lbfgs")}
    yield race.against("scikit-learn", 8, solvers)


def prediction(work):
    for layout, (X, y) in {"sparse": work.sparse, "dense": work.dense}.items():
        ours = sc.LogisticRegression().fit(X[:2000], y[:2000])
        theirs = linear_model.LogisticRegression(max_iter=1000).fit(X[:2000], y[:2000])
        seconds, _ = warm(lambda ours=ours, X=X: ours.predict(X))
        peer_seconds, _ = warm(lambda theirs=theirs, X=X: theirs.predict(X))
        yield Result(f"predict, {layout} rows", seconds, "scikit-learn", peer_seconds, 1)


def drift(work):
    for layout, (X, y) in {"sparse": work.sparse, "dense": work.dense}.items():
        model = sc.LogisticRegression().fit(X[:2000], y[:2000])
        seconds, _ = warm(lambda model=model, X=X: sc.drift(model, X))
        other, _ = warm(lambda model=model, X=X, y=y: sc.evaluate(model, X, y))
        yield Result(f"drift, {layout} rows", seconds, "evaluate", other, 1)


def auc(work):
    random = np.random.default_rng(0)
    y = random.integers(2, size=work.rows(20_000_000))
    margins = random.normal(size=len(y)) + y
    seconds, report = warm(lambda: sc.evaluate_scores(y, margins))
    theirs, exact = median(lambda: roc_auc_score(y, margins))
    notes = {"bounds": list(report.roc_auc_bounds), "exact": exact}
    yield Result("AUC of 20 million scores", seconds, "scikit-learn", theirs, 20, notes=notes)


def small_fits(work):
    X, y = (array[:1000] for array in work.dense)
    X = np.ascontiguousarray(X[:, :20])
    kinds = [getattr(sc, name) for name in sc.__all__ if hasattr(getattr(sc, name), "predict")]
    taken = {
        kind.__name__: 1000 * warm(lambda kind=kind: kind().fit(np.abs(X), y))[0] for kind in kinds
    }
    name = "A fit on 1,000 x 20, the slowest model"
    yield Result(name, max(taken.values()), target=20, at_most=True, unit="ms", notes=taken)
