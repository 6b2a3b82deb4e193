"""Fits on RCV1-shaped rows in memory. No side has an intercept."""

from types import SimpleNamespace

import numpy as np
from sklearn import linear_model, naive_bayes, svm
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier

import stream_clf as sc
from benchmarks.measure import Result, median, warm
from benchmarks.race import Race, binary_objective, hinge, ladder, logistic, scores
from benchmarks.workloads import in_memory

FIVE_EPOCHS = {"max_iter": 5, "tol": None, "fit_intercept": False, "random_state": 0}


def sparse_logistic(work):
    import snapml

    X, y = work.sparse
    settings = {"C": 1 / (1e-6 * len(y)), "fit_intercept": False}

    def ours(tol):
        return sc.LogisticRegression(tol=tol, **settings).fit(X, y)

    def scikit(**solver):
        model = linear_model.LogisticRegression(max_iter=1000, **settings, **solver)
        return lambda tol: model.set_params(tol=tol).fit(X, y)

    def snap(tol):
        own = {"regularizer": 1e-6 * len(y), "fit_intercept": False, "n_jobs": 2}
        return snapml.LogisticRegression(tol=tol, **own).fit(X, y.astype(np.float32))

    objective = binary_objective(logistic, X, y, 1e-6)
    race = Race("RCV1-shaped: logistic to 1e-4", objective, objective(ours(1e-8)), 1e-4)
    race.ours(ours, ladder(1e-2, 1e-6))
    yield race.against("Snap ML", 2, {"dual": (snap, ladder(1e-1, 1e-5))})
    solvers = {
        "liblinear dual": (scikit(solver="liblinear", dual=True), ladder(10, 1e-3)),
        "newton-cg": (scikit(solver="newton-cg"), ladder(1e-5, 1e-9)),
        "lbfgs": (scikit(solver="lbfgs"), ladder(1e-5, 1e-9)),
        "liblinear": (scikit(solver="liblinear"), ladder(1e-2, 1e-5)),
        "sag": (scikit(solver="sag"), ladder(1e-1, 1e-4)),
    }
    yield race.against("scikit-learn", 6, solvers)


def sparse_svm(work):
    import snapml

    X, y = work.sparse
    settings = {"C": 1 / (1e-5 * len(y)), "fit_intercept": False}

    def ours(tol):
        return sc.LinearSVM(tol=tol, **settings).fit(X, y)

    def scikit(tol):
        return svm.LinearSVC(loss="hinge", tol=tol, random_state=0, **settings).fit(X, y)

    def snap(tol):
        own = {"regularizer": 1e-5 * len(y), "fit_intercept": False, "n_jobs": 2}
        return snapml.SupportVectorMachine(tol=tol, **own).fit(X, y.astype(np.float32))

    objective = binary_objective(hinge, X, y, 1e-5)
    race = Race("RCV1-shaped: SVM to 1e-3", objective, objective(ours(2e-5)), 1e-3)
    race.ours(ours, ladder(3e-2, 1e-4))
    yield race.against("Snap ML", 1.5, {"dual": (snap, ladder(3e-1, 1e-5))})
    yield race.against("scikit-learn", 6, {"LinearSVC": (scikit, ladder(10, 1e-3))})


def online(work):
    X, y = work.sparse

    def error(model):
        return np.mean((scores(model, X)[:, 0] > 0) != (y > 0))

    def scikit(loss, alpha):
        return linear_model.SGDClassifier(loss=loss, alpha=alpha, **FIVE_EPOCHS)

    contests = {
        "Pegasos": (
            sc.PegasosSVM(1e-5),
            scikit("hinge", 1e-5),
            binary_objective(hinge, X, y, 1e-5),
        ),
        "SGD logistic": (
            sc.SGDLogisticRegression(1e-6),
            scikit("log_loss", 1e-6),
            binary_objective(logistic, X, y, 1e-6),
        ),
        "averaged perceptron": (
            sc.Perceptron(average=True),
            linear_model.Perceptron(**FIVE_EPOCHS),
            error,
        ),
    }
    for name, (ours, theirs, objective) in contests.items():
        seconds, _ = warm(lambda ours=ours: ours.set_params(**FIVE_EPOCHS).fit(X, y))
        peer_seconds, _ = median(lambda theirs=theirs: theirs.fit(X, y))
        notes = {"objective": objective(ours), "peer objective": objective(theirs)}
        work_name = f"RCV1-shaped: 5 epochs of {name}"
        yield Result(work_name, seconds, "scikit-learn", peer_seconds, 4, notes=notes)


def all_topics(work):
    X, Y = work.sparse[0], work.labels("topics")
    settings = {**FIVE_EPOCHS, "alpha": 1e-5, "max_iter": 2}
    seconds, ours = warm(lambda: sc.PegasosSVM(**settings).fit(X, Y), tries=3)
    peer = OneVsRestClassifier(linear_model.SGDClassifier(**settings), n_jobs=2)
    peer_seconds, _ = median(lambda: peer.fit(X, Y))
    theirs = SimpleNamespace(coef_=np.vstack([model.coef_ for model in peer.estimators_]))
    objective = binary_objective(hinge, X, Y, 1e-5)
    notes = {"objective": objective(ours), "peer objective": objective(theirs)}
    name = "RCV1-shaped: 2 epochs of Pegasos, all 103 topics"
    yield Result(name, seconds, "scikit-learn, 2 jobs", peer_seconds, 8, notes=notes)


def multinomial_nb(work):
    X, binary = work.sparse
    for n_classes, y, target in [(2, binary, 4), (103, work.labels("topic"), 12)]:
        seconds, _ = warm(lambda y=y: sc.MultinomialNB().fit(X, y))
        theirs, _ = median(lambda y=y: naive_bayes.MultinomialNB().fit(X, y))
        name = f"RCV1-shaped: MultinomialNB, {n_classes} classes"
        yield Result(name, seconds, "scikit-learn", theirs, target)


def grid_search(work):
    X, y = work.sparse
    grid = {"alpha": np.geomspace(1e-3, 10, 10).tolist()}
    seconds, _ = warm(lambda: sc.cross_validate(sc.MultinomialNB(), (X, y), 5, grid), tries=3)
    search = GridSearchCV(naive_bayes.MultinomialNB(), grid, cv=KFold(5), n_jobs=2)
    theirs, _ = median(lambda: search.fit(X, y))
    name = "RCV1-shaped: 5 folds x 10 alphas of MultinomialNB"
    yield Result(name, seconds, "GridSearchCV, 2 jobs", theirs, 20)


def real_rcv1(work):
    """Bottou's svmsgd publishes these figures for CCAT, on his own tf-idf of 781,265 rows."""
    if work.rcv1 is None:
        return
    train = sc.convert(work.rcv1[0], work.folder / "rcv1.zarr")
    X, y = in_memory(sc.open_dataset(work.rcv1[1], like=train))
    for kind, loss, alpha, cost, error in [
        (sc.LinearSVM, hinge, 1e-4, 0.2275, 0.0603),
        (sc.LogisticRegression, logistic, 5e-7, 0.1281, 0.0514),
    ]:
        model = kind(C=1 / (alpha * train.n_rows), tol=1e-4)
        seconds, _ = warm(lambda model=model: model.fit(train), tries=3)
        notes = {
            "test cost": binary_objective(loss, X, y, alpha)(model),
            "test error": 1 - model.score(X, y),
            "published cost": cost,
            "published error": error,
        }
        yield Result(f"Real RCV1: {kind.__name__}, lambda {alpha:g}", seconds, notes=notes)
