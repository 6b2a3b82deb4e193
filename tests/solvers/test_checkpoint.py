import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import stream_clf as sc
from stream_clf import archive
from stream_clf.data.arrays import as_dataset
from stream_clf.solvers import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RANDOM = np.random.default_rng(0)
NARROW = RANDOM.normal(size=(25_000, 4))
WIDE = sp.random_array((300, 2500), density=0.02, format="csr", rng=0)
TALL_AND_WIDE = sp.random_array((10_000, 2500), density=0.002, format="csr", rng=0)
CODED = np.vstack([np.full((2, 4), 1e10), NARROW[:298]])
WIDE_CODED = sp.hstack([CODED, WIDE], format="csr")


def labelled(X):
    noise = np.random.default_rng(1).gumbel(size=(X.shape[0], 3))
    return X, (X @ np.random.default_rng(2).normal(size=(X.shape[1], 3)) + noise).argmax(axis=1)


def interrupted(X, y, reads):
    """The rows in one chunk, which is lost after it has been read so many times."""
    left = iter(range(reads))

    def read(chunk):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return chunk

    return as_dataset(X, y, chunk_rows=len(y)).then(read, growth=1.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "X"),
    [
        (sc.LogisticRegression(), NARROW),
        (sc.LogisticRegression(), WIDE),
        (sc.ProbitRegression(fit_intercept=False, class_weight="balanced"), WIDE),
        (sc.LogisticRegression(), CODED),
        (sc.LogisticRegression(l1_ratio=0.5), WIDE_CODED),
        (sc.LinearSVM(), NARROW),
        (sc.LinearSVM(), CODED),
        (sc.LinearSVM(), WIDE),
        (sc.LinearSVM(tol=0.01), sp.hstack([100 * NARROW[:300, :1], WIDE], format="csr")),
        (sc.LinearSVM(n_lanes=2), TALL_AND_WIDE),
        (sc.LogisticRegression(multi_class="ovr", n_lanes=2), TALL_AND_WIDE),
        (sc.PegasosSVM(tol=None), WIDE),
        (sc.PegasosSVM(tol=None, n_lanes=2), NARROW),
    ],
    ids=lambda value: getattr(value, "shape", value).__repr__(),
)
def test_a_fit_continues_to_the_model_of_an_unbroken_run(model, X, tmp_path):
    X, y = labelled(X)
    file = tmp_path / "fit.checkpoint"
    with sc.config(memory=1):
        unbroken = clone(model).fit(interrupted(X, y, 10**6), checkpoint=file)
        with pytest.raises(KeyboardInterrupt):
            clone(model).fit(interrupted(X, y, unbroken.n_passes_ - 2), checkpoint=file)
        resumed = clone(model).fit(interrupted(X, y, 10**6), checkpoint=file)
    np.testing.assert_array_equal(resumed.coef_, unbroken.coef_)
    assert resumed.history_ == unbroken.history_
    assert resumed.n_passes_ < unbroken.n_passes_
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_fit_continues_exactly_wherever_it_was_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)  # so that the clock has no say
    X, y = labelled(WIDE_CODED)
    model, file = sc.LogisticRegression(l1_ratio=0.5), tmp_path / "fit.checkpoint"
    with sc.config(memory=1):
        unbroken = clone(model).fit(interrupted(X, y, 10**6), checkpoint=file)
        for reads in range(3, unbroken.n_passes_ - 1, 6):
            with pytest.raises(KeyboardInterrupt):
                clone(model).fit(interrupted(X, y, reads), checkpoint=file)
            resumed = clone(model).fit(interrupted(X, y, 10**6), checkpoint=file)
            np.testing.assert_array_equal(resumed.coef_, unbroken.coef_)


@pytest.mark.slow
@pytest.mark.parametrize("memories", [(1, 2**30), (2**30, 1)])
def test_a_fit_continues_with_other_memory(memories, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    X, y = WIDE_CODED, labelled(WIDE_CODED)[1] == 0
    model, file = sc.LogisticRegression(l1_ratio=0.5), tmp_path / "fit.checkpoint"
    saved, write = [], archive.write

    def write_and_keep(*arguments):
        write(*arguments)
        saved.append(file.read_bytes())

    with sc.config(memory=memories[0]), monkeypatch.context() as patch:
        patch.setattr(archive, "write", write_and_keep)
        unbroken = clone(model).fit(X, y, checkpoint=file)
    assert len(saved) > 10
    for content in saved[::2]:
        file.write_bytes(content)
        with sc.config(memory=memories[1]):
            resumed = clone(model).fit(X, y, checkpoint=file)
        assert resumed.converged_
        least = unbroken.history_[-1]["objective"]
        assert resumed.history_[-1]["objective"] == pytest.approx(least, rel=1e-6)


@pytest.mark.slow
def test_a_checkpoint_of_another_fit_is_refused_and_kept(tmp_path):
    X, y = labelled(WIDE)
    file = tmp_path / "fit.checkpoint"
    with sc.config(memory=1), pytest.raises(KeyboardInterrupt):
        sc.PegasosSVM().fit(interrupted(X, y, 4), checkpoint=file)
    with pytest.raises(sc.DataError, match=r"other settings \(alpha\)"):
        sc.PegasosSVM(alpha=1).fit(X, y, checkpoint=file)
    with pytest.raises(sc.DataError, match="other data"):
        sc.PegasosSVM().fit(2 * X, y, checkpoint=file)
    with pytest.raises(sc.DataError, match="a checkpoint file, where a model file is needed"):
        sc.load(file)
    sc.save(sc.PegasosSVM().fit(X, y), file)
    with pytest.raises(sc.DataError, match="a model file, where a checkpoint file is needed"):
        sc.PegasosSVM().fit(X, y, checkpoint=file)
    assert sc.load(file).n_iter_ > 0
