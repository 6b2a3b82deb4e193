"""Labels, classes, folds and values of C share stacks, and each keeps its own optimum and proof."""

import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client
from scipy.optimize import minimize
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset

pytestmark = pytest.mark.filterwarnings("error", "ignore:The penalty swamps")
RANDOM = np.random.default_rng(0)
N_ROWS, WIDTH = 3000, 2100
X = sp.random_array((N_ROWS, WIDTH), density=0.003, format="csr", rng=0)
SCORES = X @ RANDOM.normal(size=(WIDTH, 19)) + RANDOM.logistic(size=(N_ROWS, 19))
TAGS = np.linspace(0, 8, 19) < SCORES  # from half of the rows to a handful
CLASSES = SCORES[:, :5].argmax(axis=1)
WEIGHTS = RANDOM.integers(0, 3, N_ROWS).astype(float)
MODELS = [sc.LogisticRegression(), sc.LinearSVM(), sc.LinearSVM(loss="squared_hinge")]


def objectives(model, rows, tags, weights=1.0):
    margins = np.where(tags, 1, -1).T * (model.coef_ @ rows.T + model.intercept_[:, None])
    losses = np.logaddexp(0, -margins)
    if isinstance(model, sc.LinearSVM):
        losses = np.maximum(1 - margins, 0) ** (1 if model.loss == "hinge" else 2)
    return model.C * (weights * losses).sum(axis=1) + np.square(model.coef_).sum(axis=1) / 2


def minimum(model, rows, y, weights=1.0):
    """By libsvm for the hinge, and else by SciPy."""
    signs, cost = np.where(y, 1, -1), model.C * weights * np.ones(len(y))
    if getattr(model, "loss", "") == "hinge":
        peer = svm.SVC(kernel="linear", tol=1e-7).fit(rows[cost > 0], y[cost > 0], cost[cost > 0])
        w = peer.coef_.toarray()[0]
        return cost @ np.maximum(1 - signs * (rows @ w + peer.intercept_), 0) + w @ w / 2

    def value_and_gradient(theta):
        margins = signs * (rows @ theta[1:] + theta[0])
        losses, slopes = np.logaddexp(0, -margins), -np.exp(-np.logaddexp(0, margins))
        if isinstance(model, sc.LinearSVM):
            losses, slopes = np.maximum(1 - margins, 0) ** 2, -2 * np.maximum(1 - margins, 0)
        pulls = cost * signs * slopes
        gradient = np.append(pulls.sum() * model.fit_intercept, theta[1:] + rows.T @ pulls)
        return cost @ losses + theta[1:] @ theta[1:] / 2, gradient

    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 10_000}
    zero = np.zeros(rows.shape[1] + 1)
    return minimize(value_and_gradient, zero, jac=True, method="L-BFGS-B", options=options).fun


def assert_proved(model, rows, tags, weights=1.0, every=3):
    assert model.converged_
    assert model.duality_gap_ <= max(model.tol, 1e-6)
    found = objectives(model, rows, tags, weights)[::every]
    least = [minimum(model, rows, y, weights) for y in tags.T[::every]]
    assert (1 - least / found <= model.duality_gap_ + 1e-9).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_lanes", [1, 2])
def test_each_label_is_within_the_gap_of_its_own_minimum(model, n_lanes):
    model = clone(model).set_params(n_lanes=n_lanes).fit(X, TAGS, WEIGHTS)
    assert_proved(model, X, TAGS, WEIGHTS)
    scale = model.C if isinstance(model, sc.LogisticRegression) else 1
    total = objectives(model, X, TAGS, WEIGHTS).sum()
    assert scale * model.history_[-1]["objective"] == pytest.approx(total, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        sc.LogisticRegression(C=100),
        sc.LogisticRegression(solver="lbfgs", fit_intercept=False),
    ],
    ids=repr,
)
def test_gradient_passes_take_what_does_not_suit_dual_ascent(model):
    model = clone(model).fit(X, TAGS)
    assert model.solver_ == "lbfgs"
    assert_proved(model, X, TAGS)


@pytest.mark.slow
@pytest.mark.parametrize("width", [400, WIDTH])
def test_the_squared_hinge_is_proved_at_a_large_c(width):
    rows = X @ sp.csr_array((np.ones(WIDTH), (range(WIDTH), np.arange(WIDTH) % width)))
    model = sc.LinearSVM(C=30, loss="squared_hinge").fit(rows, np.hstack([TAGS[:, :11]] * 2))
    assert model.solver_ == "dual-ascent"
    assert_proved(model, rows, np.hstack([TAGS[:, :11]] * 2), every=5)


def counts_of_words(n_labels):
    random = np.random.default_rng(2)
    odds = 1 / np.arange(1, WIDTH + 1)
    lengths = random.lognormal(4.5, 0.7, 800).astype(int)
    rows = sp.csr_array(random.multinomial(lengths, odds / odds.sum()).astype(float))
    return rows, rows[:, 30:] @ random.normal(size=(WIDTH - 30, n_labels)) > 3


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_labels", [1, 4])
def test_raw_counts_of_words_are_proved_in_few_passes(model, n_labels):
    rows, tags = counts_of_words(n_labels)
    model = clone(model).fit(rows, tags if n_labels > 1 else tags[:, 0])
    assert model.n_passes_ <= 100
    assert_proved(model, rows, tags)


@pytest.mark.slow
@pytest.mark.parametrize("C", [10, 1000])
def test_labels_of_one_row_are_not_held_up_by_rounding(C):
    rows, tags = counts_of_words(1)[0], np.eye(800, 16, dtype=bool)
    model = sc.LinearSVM(C).fit(rows, tags)
    assert model.n_passes_ <= 150
    assert_proved(model, rows, tags)


@pytest.mark.slow
def test_a_second_try_that_is_cut_short_leaves_the_first_model():
    random = np.random.default_rng(0)
    rows, tags = random.normal(size=(150, 1100)), random.random((150, 3)) < 0.3
    whole = sc.LinearSVM(tol=1e-6).fit(rows, tags)
    gaps = [entry["gap"] for entry in whole.history_]
    second = 1 + np.argmax(np.diff(np.log(gaps)))  # where float64 begins afresh
    assert gaps[second] > 100 * gaps[second - 1]
    with pytest.warns(ConvergenceWarning):
        short = sc.LinearSVM(tol=1e-6, max_iter=second + 3).fit(rows, tags)
    np.testing.assert_allclose(objectives(short, rows, tags), objectives(whole, rows, tags), 0.01)


@pytest.mark.slow
def test_empty_rows_at_a_large_c_do_not_stall_lbfgs():
    rows = counts_of_words(1)[0]
    tags, rows = rows[:, [5]].toarray() > 3, sp.csr_array(rows * (np.arange(800) % 5 < 3)[:, None])
    assert_proved(sc.LogisticRegression(1000, solver="lbfgs").fit(rows, tags[:, 0]), rows, tags)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_price_among_levels_does_not_hold_them_back(model):
    prices = np.random.default_rng(1).lognormal(8, 1, (N_ROWS, 1))
    rows, tags = sp.hstack([X, prices], format="csr"), TAGS[:, :3]
    model = clone(model).fit(rows, tags)
    assert model.converged_ and model.n_passes_ < 1000
    # The prices tell nothing, so the minimum is just below that without them.
    without = [minimum(model, X, y) for y in tags.T]
    np.testing.assert_allclose(objectives(model, rows, tags), without, rtol=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kind", ["a year beside words", "dense"])
def test_the_origin_of_a_column_changes_only_the_intercept(model, kind):
    random = np.random.default_rng(1)
    if kind == "dense":
        near, tags = random.normal(size=(150, WIDTH)) / 10, TAGS[:150, :4]
        rows, near = near + 1000, sp.csr_array(near)
    else:
        years, tags = random.integers(-2, 3, (N_ROWS, 1)) + TAGS[:, :1], TAGS[:, :4]
        near, rows = (sp.hstack([X, years + shift], format="csr") for shift in (0, 2000))
    model = clone(model)
    passes_near = model.fit(near, tags).n_passes_
    least = [minimum(model, near, y) for y in tags.T]
    assert model.fit(rows, tags).converged_
    assert model.n_passes_ <= 2 * passes_near
    np.testing.assert_allclose(objectives(model, rows, tags), least, rtol=max(model.tol, 1e-6))


def words_and_years(n_rows):
    random = np.random.default_rng(0)
    words = 0.2 * (sp.random_array((n_rows, 1500), density=0.01, format="csr", rng=0) > 0)
    years = random.integers(1990, 2025, (n_rows, 1))
    scores = words @ random.normal(size=1500) + (years[:, 0] - 2007) / 15
    return words, years, scores + 0.3 * random.normal(size=n_rows) > 0


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_year_that_is_zero_where_it_is_missing(loss):
    words, years, y = words_and_years(2000)
    years[::100] = 0
    model = sc.LinearSVM(10, loss=loss).fit(sp.hstack([words, years], format="csr"), y)
    assert model.converged_ and model.n_passes_ < 500


@pytest.mark.slow
def test_the_hard_margin_of_words_beside_a_year():
    words, years, y = words_and_years(300)
    model = sc.LinearSVM(np.inf).fit(rows := sp.hstack([words, years], format="csr"), y)
    near = sp.hstack([words, years - 2007]).toarray()
    peer = svm.SVC(C=1e5, kernel="linear", tol=1e-6).fit(near, y)
    assert np.min((2 * y - 1) * model.decision_function(rows)) >= 1
    assert np.linalg.norm(model.coef_) == pytest.approx(np.linalg.norm(peer.coef_), rel=1e-3)


@pytest.mark.slow
def test_folds_of_rows_far_from_zero_score_as_those_near_it():
    random = np.random.default_rng(1)
    rows = random.normal(size=(5000, 1100)).astype(np.float32) / 30 + 5
    y = rows[:, :20].sum(axis=1) + random.logistic(size=len(rows)) / 10 > 100
    model = sc.LinearSVM(class_weight="balanced")
    far, near = (
        sc.cross_validate(model, (own, y), 3, scoring="accuracy") for own in (rows, rows - 5)
    )
    np.testing.assert_allclose(far.scores, near.scores, atol=2e-3)
    assert not far.notes[0] and np.min(far.scores) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("deviation", "n_labels", "n_lanes"), [(2, 1, 1), (30, 4, 2)])
def test_a_long_column_costs_few_more_passes(model, deviation, n_labels, n_lanes):
    tags, noise = TAGS[:, :n_labels], np.random.default_rng(1).normal(size=N_ROWS)
    rows = sp.hstack([X, deviation * (noise + 0.3 * tags[:, 0])[:, None]], format="csr")
    model, y = clone(model).set_params(n_lanes=n_lanes), tags.squeeze()
    passes_without = model.fit(X, y).n_passes_
    assert model.fit(rows, y).converged_
    assert model.n_passes_ <= 3 * passes_without
    if getattr(model, "loss", "") != "hinge":
        assert_proved(model, rows, tags)
        return
    # libsvm is too slow on these rows. Their minimum is just below that with a shorter column.
    shorter = sp.hstack([X, rows[:, [-1]] / deviation], format="csr")
    least = minimum(model, shorter, tags[:, 0])
    assert objectives(model, rows, tags)[0] == pytest.approx(least, rel=2e-4)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_label_whose_absence_has_no_weight_is_always_given(model):
    assert clone(model).set_params(class_weight={0: 0, 1: 1}).fit(X, TAGS[:, :4]).predict(X).all()


def test_class_weight_by_label_is_refused_with_the_keys_that_work():
    with pytest.raises(sc.DataError, match="Use the keys 0 and 1"):
        sc.LinearSVM(class_weight={0: 1, 1: 2, 2: 5}).fit(X, TAGS[:, :3])


@pytest.mark.slow
@pytest.mark.parametrize("model", [*MODELS, sc.LogisticRegression(C=100)], ids=repr)
def test_max_iter_bounds_all_methods_together(model):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert clone(model).set_params(max_iter=1).fit(X, TAGS).n_iter_ == 1


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_row_that_leaves_float64_no_digits_is_refused(model):
    rows = X.copy()
    rows.data[: rows.indptr[1]] = 1e25
    with pytest.raises(sc.DataError, match=r"Row 0 .* has 1e\+25"):
        clone(model).fit(rows, TAGS[:, :3])


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("code", "n_values"), [(99_999_999, X.indptr[1]), (1e25, 1)])
@pytest.mark.slow
def test_a_row_that_float32_cannot_hold_is_no_reason_for_a_false_claim(model, code, n_values):
    tags = TAGS[:, :3].copy()
    clean = clone(model).fit(X[1:], tags[1:])
    rows = X.copy()
    rows.data[:n_values] = code
    tags[0] = clean.predict(rows[[0]])[0]
    found = objectives(clone(model).fit(rows, tags), rows, tags)
    np.testing.assert_allclose(found, objectives(clean, X[1:], tags[1:]), rtol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_classes_equal_their_binary_problems(model, multi_class):
    model = clone(model).set_params(class_weight={0: 1, 1: 2}, tol=1e-6)
    joint = clone(model).set_params(multi_class=multi_class).fit(X, CLASSES)
    rows = (2 if multi_class == "ovo" else 5) > CLASSES
    alone = model.fit(X[rows], CLASSES[rows] == 1)
    np.testing.assert_allclose(joint.coef_[int(multi_class == "ovr")], alone.coef_[0], atol=0.02)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_labels_on_no_row_or_on_all_get_constants(model):
    tags = np.column_stack([TAGS[:, :4], np.zeros(N_ROWS), np.ones(N_ROWS)])
    model = clone(model).fit(X, tags)
    assert not model.coef_[4:].any()
    np.testing.assert_array_equal(model.predict(X)[:, 4:], tags[:, 4:])


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_threads_chunks_and_workers_change_no_bit(model, cluster, tmp_path):
    tags = np.hstack([TAGS, ~TAGS])
    expected = clone(model).fit(X, tags).coef_
    store = sc.write_dataset(tmp_path / "store", X, tags, chunk_rows=700)
    for context in sc.config(threads=1), sc.config(memory=1, threads=3), Client(cluster):
        with context:
            np.testing.assert_array_equal(clone(model).fit(store).coef_, expected)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_dual_values_that_do_not_fit_the_memory_change_the_method_only(model):
    rows, tags = sp.vstack([X] * 400, format="csr"), np.tile(TAGS[:, :3], (400, 1))
    model = clone(model).set_params(C=1 / 400, tol=1e-4)
    with sc.config(memory="100MB"):
        model.fit(rows, tags)
    assert model.solver_ == ("dual-ascent" if getattr(model, "loss", "") == "hinge" else "lbfgs")
    assert_proved(model, X, TAGS[:, :3], 400.0, every=1)


@pytest.mark.slow
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("scaled", [False, True])
def test_folds_and_values_of_c_score_as_separate_fits_do(class_weight, scaled):
    y, steps = TAGS[:, 3], [sc.features.TfidfTransformer()] if scaled else []
    model = make_pipeline(*steps, sc.LogisticRegression(class_weight=class_weight))
    grid = {"logisticregression__C": [0.01, 0.1, 1.0, 30.0]}
    result = sc.cross_validate(model, (X, y), 5, grid, scoring="log_loss", refit=False)
    for C, scores in zip(grid["logisticregression__C"], result.scores, strict=True):
        test = result.folds() == 2
        peer = linear_model.LogisticRegression(C=C, class_weight=class_weight, tol=1e-10)
        peer = make_pipeline(*map(clone, steps), peer.set_params(solver="newton-cg"))
        probabilities = peer.fit(X[~test], y[~test]).predict_proba(X[test])
        assert scores[2] == pytest.approx(log_loss(y[test], probabilities), rel=1e-3)


def test_a_fold_that_stops_short_is_noted_for_its_own_candidate():
    model = sc.LinearSVM(max_iter=12, tol=1e-3)
    result = sc.cross_validate(model, (X, TAGS[:, 0]), 4, {"C": [1e-3, 1e3]}, refit=False)
    assert not result.notes[0] and "max_iter=12" in result.notes[1][0]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [X, X[:, :300], X[:, :300].toarray()], ids=lambda X: X.shape[1])
def test_the_squared_hinge_equals_liblinear(rows):
    settings = {"loss": "squared_hinge", "fit_intercept": False, "tol": 1e-9}
    model = sc.LinearSVM(**settings).fit(rows, CLASSES)
    np.testing.assert_allclose(
        model.coef_, svm.LinearSVC(**settings).fit(rows, CLASSES).coef_, 0, 2e-3
    )
    margins = np.where(CLASSES[:, None] == range(5), 1, -1) * model.decision_function(rows)
    inside = np.isin(range(N_ROWS), model.support_)
    clear = abs(margins.min(axis=1) - 1) > 1e-3
    np.testing.assert_array_equal(inside[clear], margins.min(axis=1)[clear] < 1)


@pytest.mark.slow
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_the_squared_hinge_needs_no_scaling(load, tmp_path):
    rows, y = load(return_X_y=True)
    sc.save(sc.LinearSVM(loss="squared_hinge", tol=1e-8).fit(rows, y), tmp_path / "model")
    model = sc.load(tmp_path / "model")
    tags = y[:, None] == model.classes_[-len(model.coef_) :]
    assert_proved(model, rows, tags, every=1)


@pytest.mark.slow
@pytest.mark.parametrize("model", [sc.LogisticRegression(tol=1e-4), sc.LinearSVM(0.1, tol=1e-3)])
@pytest.mark.parametrize("kind", ["sorted", "near-duplicates"])
def test_rows_in_an_unlucky_order_cost_at_most_one_more_epoch(model, kind):
    data = sc.synthetic.rcv1_shaped(200_000 if kind == "sorted" else 20_000)
    rows, y = (part.compute() for part in data.to_dask())
    order = np.argsort(y) if kind == "sorted" else np.arange(200_000) // 10
    rows, y = sp.csr_array(rows)[order], y[order]
    rows.data *= RANDOM.uniform(0.9, 1.1, rows.nnz).astype(np.float32)
    mixed = RANDOM.permutation(len(y))
    assert clone(model).fit(rows, y).n_iter_ <= clone(model).fit(rows[mixed], y[mixed]).n_iter_ + 1


@pytest.mark.slow
def test_a_checkpoint_of_stacks_resumes_in_too_little_memory_for_them(tmp_path):
    rows, file = sp.hstack([X, sp.csr_array((N_ROWS, 2**18))], format="csr"), tmp_path / "state"
    with sc.config(memory="4GB"):
        n_passes = sc.LinearSVM().fit(rows, TAGS).n_passes_
    reads = iter(range(n_passes))

    def fail_near_the_end(chunk):
        if next(reads, None) is None:
            raise KeyboardInterrupt
        return chunk

    data = as_dataset(rows, TAGS, chunk_rows=N_ROWS)
    with sc.config(memory="4GB"), pytest.raises(KeyboardInterrupt):
        sc.LinearSVM().fit(data.then(fail_near_the_end, growth=1e6), checkpoint=file)
    assert file.exists()
    with sc.config(memory="200MB"):
        assert_proved(sc.LinearSVM().fit(data, checkpoint=file), rows, TAGS, every=4)
