"""A huge value gives finite results, or an error that names its feature."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import stream_clf as sc
from stream_clf.models.registry import ENTRIES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
X = np.abs(np.random.default_rng(0).normal(size=(40, 3)))
Y = (X[:, 1] > 0.7).astype(int)
LARGEST = np.finfo(float).max
NAMES = [name for name, entry in ENTRIES.items() if entry.role != "wrapper"]


def spoilt(value, layout=np.array):
    rows = X.copy()
    rows[[0, 1, 5, 8], 1] = value
    return layout(rows)


def output(model, rows):
    method = next(
        m for m in ("predict_proba", "decision_function", "transform") if hasattr(model, m)
    )
    result = getattr(model, method)(rows)
    return result.toarray() if sp.issparse(result) else result


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
@pytest.mark.parametrize("name", NAMES)
def test_values_are_taken_up_to_the_limit_and_named_beyond_it(name, layout):
    kind, limit = ENTRIES[name].estimator_class, ENTRIES[name].method_class.largest_value
    rows = spoilt(min(limit, LARGEST), layout)
    assert not np.isnan(output(kind().fit(rows, Y), layout(X))).any()
    rows = spoilt(LARGEST, layout)
    if limit < np.inf:
        with pytest.raises(sc.DataError, match=r"column 1 \(counted from 0\) is too large"):
            output(kind().fit(rows, Y), rows)
    try:
        assert not np.isnan(output(kind().fit(layout(X), Y), rows)).any()
    except sc.DataError as error:
        assert "column 1 (counted from 0) is too large" in str(error)


def test_the_feature_is_named_as_in_the_file_and_a_refused_batch_is_not_learnt(tmp_path):
    (path := tmp_path / "a.svm").write_text(f"0 1:1 2:1\n1 2:{-LARGEST}\n0 1:2\n1 2:3\n")
    for learn in sc.GaussianNB().fit, sc.SGDLogisticRegression().partial_fit:
        with pytest.raises(sc.DataError, match="of feature 2 is too large"):
            learn(sc.open_dataset(path))
    model = sc.SGDLogisticRegression().fit(X, Y)
    before = model.predict_proba(X)
    with pytest.raises(sc.DataError, match="too large"):
        model.partial_fit(spoilt(LARGEST), Y)
    assert np.array_equal(model.predict_proba(X), before)


def test_cross_validation_and_streams_refuse_it_too():
    with pytest.raises(sc.DataError, match=r"column 1 .*too large"):
        sc.cross_validate(sc.GaussianNB(), (spoilt(LARGEST), Y))
    frame = pd.DataFrame(spoilt(LARGEST), columns=list("abc")).assign(y=Y)
    with pytest.raises(sc.DataError, match="'b' is too large"):
        sc.learn(sc.GaussianNB(), [frame], label="y")
    with pytest.warns(sc.DataWarning, match="Skipped"):
        report = sc.learn(sc.GaussianNB(), [frame], label="y", skip_bad_lines=True)
    assert report.n_rows == (frame.b < LARGEST).sum() < len(frame)


def test_a_huge_weight_is_refused():
    with pytest.raises(sc.DataError, match=r"weight 1e\+308, which is too large"):
        sc.GaussianNB().fit(X, Y, np.full(len(Y), 1e308))
