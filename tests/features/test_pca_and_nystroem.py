from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from sklearn import decomposition, kernel_approximation
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import stream_clf as sc
from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.arrays import as_dataset
from stream_clf.data.splits import Split, numbered_rows
from stream_clf.engine.plan import viewed
from stream_clf.errors import BudgetError
from stream_clf.estimators.conversion import fitted_of, method_of
from stream_clf.features import PCA, Nystroem
from stream_clf.models.fitting import plan_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(1, np.arange(1, 7), (300, 6)) * (RANDOM.random((300, 6)) < 0.7)
Y = (np.hypot(X[:, 4], X[:, 5]) > 5).astype(int)
WEIGHTS = RANDOM.integers(0, 3, 300)
LAYOUTS = [np.asarray, sp.csr_array]
STEPS = [PCA(3, whiten=True), Nystroem(20, random_state=0)]


def close(actual, expected, atol=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=atol)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_components", "whiten"), [(None, False), (2, True), (0.8, False)])
def test_pca_is_scikit_learns_with_weights_as_repeats(layout, n_components, whiten):
    ours = PCA(n_components, whiten=whiten).fit(as_dataset(layout(X), Y, WEIGHTS, chunk_rows=37))
    theirs = decomposition.PCA(n_components, whiten=whiten, svd_solver="full")
    theirs.fit(X.repeat(WEIGHTS, axis=0))
    for name in fitted_of(ours).shown_names():
        close(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"))
    for later in LAYOUTS:
        close(ours.transform(later(X)), theirs.transform(X))
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    assert ours.n_passes_ == 1


def wide_rows():
    random = np.random.default_rng(1)
    return random.normal(1, 1, (90, 3000)) * (random.random((90, 3000)) < 0.02)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e3, 1), (0, 1e140), (0, 1e-140)])
def test_few_components_of_many_columns_are_scikit_learns(layout, shift, scale):
    rows, weights = wide_rows(), WEIGHTS[:90]
    data = as_dataset(layout((rows + shift) * scale), None, weights, chunk_rows=37)
    with sc.config(memory="1MB"):  # and the covariance would take 288 MB
        ours = PCA(4).fit(data)
    theirs = decomposition.PCA(4, svd_solver="full").fit(rows.repeat(weights, axis=0))
    close(ours.components_, theirs.components_, atol=1e-7)
    close(ours.explained_variance_ / scale**2, theirs.explained_variance_)
    close(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


@pytest.mark.parametrize(
    "rows",
    [np.eye(40, 3000), np.ones((9, 3000)), wide_rows()[:6], np.pad(X[:, :2], [(0, 0), (0, 3000)])],
    ids=["repeated eigenvalues", "constant", "few rows", "few used columns"],
)
def test_wide_rows_of_low_rank_or_with_ties_keep_all_their_variance(rows):
    ours = PCA(6).fit(rows)
    variances = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)[:6] ** 2 / (len(rows) - 1)
    close(ours.explained_variance_, variances)
    close(ours.transform(rows).var(axis=0, ddof=1), variances)
    close(ours.components_ @ ours.components_.T, np.eye(6))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("origin", "spread"), [(1.7e13, 1), (1.7e15, 3), (1.7e18, 0)])
def test_a_timestamp_among_many_columns_costs_no_digits(layout, origin, spread):
    rows = wide_rows()
    rows[:, 0] = spread * (np.arange(90) % 3)
    theirs = decomposition.PCA(3, svd_solver="full").fit(rows)
    rows[:, 0] += origin
    ours = PCA(3).fit(layout(rows))
    close(ours.components_, theirs.components_, atol=1e-7)
    close(ours.explained_variance_, theirs.explained_variance_)


@pytest.mark.parametrize("rotated", [False, True])
def test_a_far_larger_axis_leaves_the_others_of_wide_rows_as_exact_as_rounding_allows(rotated):
    random = np.random.default_rng(2)
    rows = random.normal(size=(100, 2000))
    rows += 1e6 * np.outer(rows[:, 0], np.full(2000, 2000**-0.5) if rotated else np.eye(1, 2000))
    ours, theirs = PCA(4).fit(rows), decomposition.PCA(4, svd_solver="full").fit(rows)
    np.testing.assert_allclose(ours.singular_values_, theirs.singular_values_, rtol=1e-5)
    close(ours.components_, theirs.components_, atol=1e-4)


def test_more_rows_do_not_make_wide_components_outgrow_the_memory():
    scales = 0.7 ** np.arange(2100).clip(max=9)
    rows = sp.random_array((60_000, 2100), density=0.05, rng=0, format="csr") * scales
    with sc.config(memory="1MB"):
        ours = PCA(4).fit(rows.tocsr())
    theirs = decomposition.PCA(4, svd_solver="arpack", random_state=0).fit(rows.tocsr())
    close(ours.explained_variance_, theirs.explained_variance_)


def test_the_passes_for_wide_rows_compute_a_dask_array_once():
    calls = []
    rows = da.from_array(wide_rows(), chunks=(30, -1))
    counted = rows.map_blocks(lambda block: calls.append(1) or block, meta=np.empty((0, 0)))
    assert PCA(2).fit(counted).n_passes_ > 5 and len(calls) == 3
    with sc.config(memory="100kB"):  # then none is kept, and this covariance fits
        assert PCA(2).fit(counted[:, :1500]).n_passes_ == 1


def test_components_that_do_not_settle_are_reported(monkeypatch):
    monkeypatch.setattr("stream_clf.solvers.principal_axes.MOST_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="did not settle"):
        PCA(4).fit(wide_rows())


def test_whitening_leaves_a_direction_without_variance_at_zero():
    whitened = PCA(whiten=True).fit_transform(np.c_[X, X[:, 0] - X[:, 1]])
    close(whitened.std(axis=0, ddof=1), [1, 1, 1, 1, 1, 1, 0])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("gamma", "value"), [("scale", 1 / (6 * X.var())), ("auto", 1 / 6), (0.05, 0.05)]
)
def test_nystroem_is_scikit_learns_on_the_same_landmarks(layout, gamma, value):
    ours = Nystroem(30, gamma=gamma, random_state=1).fit(as_dataset(layout(X), chunk_rows=37))
    landmarks = X[ours.component_indices_]
    assert sp.issparse(ours.components_) == (layout is sp.csr_array) and ours.n_passes_ == 1
    close(sp.csr_array(ours.components_).toarray(), landmarks)
    theirs = kernel_approximation.Nystroem(gamma=value, n_components=30).fit(landmarks)
    for later in LAYOUTS:
        close(ours.transform(later(X))[:, theirs.component_indices_], theirs.transform(X))
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_with_few_rows_the_kernel_is_exact_despite_repeats_and_a_large_mean():
    rows = X[[*range(20), 0, 1]]
    with pytest.warns(sc.DataWarning, match="all 22 rows"):
        features = Nystroem(gamma=0.1).fit_transform(rows + 1e7)
    close(features @ features.T, rbf_kernel(rows, gamma=0.1), atol=1e-7)


def test_landmarks_follow_from_the_seed_and_the_rows_numbers():
    def landmarks(data, seed=0, size=40):
        return Nystroem(size, random_state=seed).fit(data).component_indices_.tolist()

    order = landmarks(X, size=300)
    assert sorted(order) == list(range(300)) and landmarks(X, seed=1) != order[:40]
    assert abs(np.corrcoef(order, range(300))[0, 1]) < 0.2
    for chunk_rows, threads in (1, 1), (7, 2):
        with sc.config(threads=threads):
            assert landmarks(as_dataset(-X, chunk_rows=chunk_rows)) == order[:40]
    assert landmarks(as_dataset(X, None, WEIGHTS, 7)) == [n for n in order if WEIGHTS[n]][:40]
    step, data, fold = Nystroem(40, random_state=0), as_dataset(X, Y, None, 7), Split(0, 0.3, 0)
    method, hidden = method_of(step), fold.sides(numbered_rows(np.arange(300)))[1]
    with data.passes(method.footprint(data.schema)) as passes:
        fitted = passes.run(viewed(plan_of(method, data.schema), fold.train))
    assert fitted.component_indices.tolist() == [n for n in order if not hidden[n]][:40]
    close(fitted.gamma, 1 / (6 * X[~hidden].var()))


def test_samples_of_several_tasks_merge_and_wide_output_comes_in_small_chunks():
    rows = RANDOM.random((40_000, 20))
    whole, step = (
        Nystroem(200, random_state=0).fit(as_dataset(rows, chunk_rows=n)) for n in (40_000, 1000)
    )
    np.testing.assert_array_equal(step.components_, rows[whole.component_indices_])
    loaders = step.transform(as_dataset(rows, chunk_rows=40_000)).loaders
    assert max(loader.n_rows for loader in loaders) * 200 * 8 <= 2 * CHUNK_BYTES


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_lazy_input_stays_lazy(step):
    expected = clone(step).fit_transform(X)
    for lazy in da.from_array(X, chunks=(70, -1)), zarr.array(X, chunks=(70, 6)):
        result = clone(step).fit_transform(lazy)
        assert isinstance(result, da.Array)
        close(result.compute(), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kernel_machine_learns_a_ring_and_is_saved(layout, tmp_path):
    data = as_dataset(layout(X), Y, chunk_rows=64)
    for steps in (PCA(2), Nystroem(40, random_state=0)), (Nystroem(99, random_state=0), PCA(0.99)):
        model = make_pipeline(*steps, sc.RidgeClassifier(0.1)).fit(data)
        sc.save(model, tmp_path / "model")
        loaded = sc.load(tmp_path / "model")
        close(loaded.decision_function(X), model.decision_function(data))
        assert list(loaded[-1].feature_names_in_) == list(steps[-1].get_feature_names_out())
        assert loaded.score(data) > 0.9 > sc.RidgeClassifier().fit(data).score(data)


def test_values_that_no_fit_gives_are_refused():
    pca, nystroem = (fitted_of(clone(step).fit(X)) for step in STEPS)
    for fitted, change in (
        (pca, {"mean": pca.mean[:2]}),
        (pca, {"explained_variance": -pca.explained_variance}),
        (nystroem, {"indices": nystroem.indices + 1}),
        (nystroem, {"indptr": nystroem.indptr[:-1]}),
        (nystroem, {"gamma": -1.0}),
    ):
        with pytest.raises(ValueError, match=r"mean_|variance_|components_|gamma_"):
            replace(fitted, **change).verify()


def test_wide_sparse_rows_suit_nystroem_and_not_pca():
    wide = sp.random_array((300, 500_000), density=1e-5, format="csr", rng=0)
    with sc.config(memory="200MB"):
        with pytest.raises(BudgetError, match=r"or a features\.Nystroem"):
            PCA(2).fit(wide)
        features = Nystroem(300, gamma=0.1).fit_transform(wide)
    close(features @ features.T, rbf_kernel(wide, gamma=0.1))


@pytest.mark.parametrize(
    ("step", "rows", "message"),
    [
        (PCA(7), X, "n_features=6"),
        (PCA(4), X[:3], "n_samples=3"),
        (PCA(1.5), X, "share between 0 and 1"),
        (PCA(0), X, "at least 1"),
        (PCA(), X * 1e200, "too large"),
        (Nystroem(), X * 1e200, "too large"),
        (Nystroem(gamma="wide"), X, "gamma of Nystroem must be"),
        (Nystroem(), as_dataset(X, None, 0 * WEIGHTS), "weights are zero"),
        (Nystroem(10**6), np.zeros((10**6, 1)), "components. Use fewer"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_refusals(step, rows, message):
    with pytest.raises((ValueError, BudgetError), match=message):
        step.fit(rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step", [PCA(), Nystroem()], ids=repr)
@pytest.mark.slow
def test_scikit_learn_accepts_it(step):
    assert any(result["status"] == "passed" for result in check_estimator(step))
