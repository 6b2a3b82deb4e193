"""Fits on RCV1-shaped rows in memory. Against a peer, no side has an intercept."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from sklearn import linear_model, naive_bayes, svm
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier

import stream_clf as sc
from benchmarks.measure import Result, median, warm
from benchmarks.race import Race, accuracy, binary_objective, hinge, ladder, logistic
from benchmarks.workloads import in_memory

LEAD, SVM_LEAD = 2.5, 2  # over every peer, and so over the fastest
FIVE_EPOCHS = {"max_iter": 5, "tol": None, "fit_intercept": False, "random_state": 0}


def sparse_logistic(work):
    import snapml

    X, y = work.sparse
    C, doubles = 1 / (1e-6 * len(y)), X.astype(float)

    def scikit(rows, **solver):
        model = linear_model.LogisticRegression(C=C, fit_intercept=False, max_iter=1000, **solver)
        return lambda tol: model.set_params(tol=tol).fit(rows, y)

    objective = binary_objective(logistic, X, y, 1e-6)
    model, tolerances = sc.LogisticRegression(C), ladder(1e-1, 1e-6)
    race, intercept = _races("logistic to 1e-4", 1e-4, objective, model, tolerances, 1e-8, work)
    yield intercept
    snap = _snap_ml(snapml.LogisticRegression, C, X, y)
    yield race.against("Snap ML", LEAD, {"dual": (snap, ladder(1e-1, 1e-5))})
    solvers = _liblinear(
        C, X, y, {"dual": (7, ladder(10, 1e-3)), "Newton": (0, ladder(1e-2, 1e-5))}
    )
    yield race.against("multi-core LIBLINEAR", LEAD, solvers)
    solvers = {  # newton-cholesky would need a Hessian of 18 GB
        "liblinear dual": (scikit(doubles, solver="liblinear", dual=True), ladder(10, 1e-3)),
        "newton-cg": (scikit(X, solver="newton-cg"), ladder(1e-5, 1e-9)),
        "lbfgs": (scikit(X, solver="lbfgs"), ladder(1e-5, 1e-9)),
        "liblinear": (scikit(doubles, solver="liblinear"), ladder(1e-2, 1e-5)),
        "sag": (scikit(X, solver="sag"), ladder(1e-1, 1e-4)),
    }
    yield race.against("scikit-learn", LEAD, solvers)


def sparse_svm(work):
    import snapml

    X, y = work.sparse
    C, doubles = 1 / (1e-5 * len(y)), X.astype(float)

    def scikit(tol):
        model = svm.LinearSVC(C=C, loss="hinge", tol=tol, fit_intercept=False, random_state=0)
        return model.fit(doubles, y)

    objective = binary_objective(hinge, X, y, 1e-5)
    model, tolerances = sc.LinearSVM(C), ladder(3e-2, 1e-4)
    race, intercept = _races("SVM to 1e-3", 1e-3, objective, model, tolerances, 2e-5, work)
    yield intercept
    snap = _snap_ml(snapml.SupportVectorMachine, C, X, y)
    yield race.against("Snap ML", SVM_LEAD, {"dual": (snap, ladder(3e-1, 1e-5))})
    solvers = _liblinear(C, X, y, {"dual": (3, ladder(10, 1e-3))})
    yield race.against("multi-core LIBLINEAR", SVM_LEAD, solvers)
    yield race.against("scikit-learn", SVM_LEAD, {"LinearSVC": (scikit, ladder(10, 1e-3))})


def sparse_lasso(work):
    X, y = work.sparse
    doubles = X.astype(float)
    settings = {"C": 1, "l1_ratio": 1, "fit_intercept": False}

    def ours(tol):
        return sc.LogisticRegression(tol=tol, **settings).fit(X, y)

    def scikit(tol):
        model = linear_model.LogisticRegression(solver="liblinear", tol=tol, **settings)
        return model.fit(doubles, y)

    objective = binary_objective(logistic, X, y, 0.0, l1=1 / len(y))
    best = objective(ours(1e-6))
    race = Race("RCV1-shaped: L1 logistic to 1e-3", objective, best, 1e-3, work.sparse_test)
    race.ours(ours, ladder(0.3, 1e-4))  # the proved gap of a lasso is far above the true one
    solvers = _liblinear(1, X, y, {"newGLMNET": (6, ladder(1e-1, 1e-5))})
    yield race.against("multi-core LIBLINEAR", 3, solvers)
    yield race.against("scikit-learn", 3, {"liblinear": (scikit, ladder(1e-1, 1e-5))})


def _races(name, gap, objective, model, tolerances, tightest, work):
    """Our race without an intercept, and the row for what an intercept costs."""
    (X, y), races = work.sparse, []
    for intercept in (False, True):

        def fit(tol, intercept=intercept):
            return model.set_params(tol=tol, fit_intercept=intercept).fit(X, y)

        best = objective(fit(tightest))
        races.append(Race(f"RCV1-shaped: {name}", objective, best, gap, work.sparse_test))
        races[-1].ours(fit, tolerances)
    plain, full = races
    name = f"{full.work}, with an intercept"
    return plain, Result(name, full.seconds, "without", plain.seconds, 1.3, at_most=True)


def _snap_ml(kind, C, X, y):
    labels = y.astype(np.float32)
    settings = {"regularizer": 1 / C, "fit_intercept": False, "n_jobs": 2}
    return lambda tol: kind(tol=tol, **settings).fit(X, labels)


def _liblinear(C, X, y, solvers):
    """For `Race.against`, from each solver's number and tolerances. The rows are converted once."""
    from liblinear.liblinearutil import problem, train

    rows = problem(np.where(y > 0, 1.0, -1.0), X)

    def fit(number, tol):
        threads = "" if number == 7 else "-m 2"  # the dual of logistic has no parallel form
        model = train(rows, f"-q {threads} -s {number} -c {C} -e {tol}")
        return SimpleNamespace(coef_=np.ctypeslib.as_array(model.w, X.shape[1:]).copy())

    return {name: (partial(fit, number), steps) for name, (number, steps) in solvers.items()}


def default_fits(work):
    X, y = work.sparse
    for model in sc.LogisticRegression(), sc.LogisticRegression(C=10), sc.LinearSVM():
        seconds, _ = warm(lambda model=model: model.fit(X, y), tries=3)
        yield Result(f"RCV1-shaped: {model}", seconds, notes={"passes": model.n_passes_})


def more_lanes(work):
    """Epochs are counted, not timed, so two cores can tell what more lanes would need."""
    X, y = work.sparse
    for model in (
        sc.LogisticRegression(1 / (1e-6 * len(y)), tol=1e-4),
        sc.LinearSVM(1 / (1e-5 * len(y)), tol=1e-3),
    ):
        one = model.set_params(n_lanes=1).fit(X, y).n_iter_
        for n_lanes in (2, 4, 8, 16):
            name = f"RCV1-shaped: {type(model).__name__} in {n_lanes} lanes"
            epochs = model.set_params(n_lanes=n_lanes).fit(X, y).n_iter_
            yield Result(name, epochs, "one lane", one, at_most=True, unit="epochs")


def online(work):
    X, y = work.sparse

    def error(model):
        return 1 - accuracy(model, X, y)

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
        notes["accuracy"] = accuracy(ours, *work.sparse_test)
        notes["peer accuracy"] = accuracy(theirs, *work.sparse_test)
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
    for n_classes, y, target in [(2, binary, 3.5), (103, work.labels("topic"), 12)]:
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
