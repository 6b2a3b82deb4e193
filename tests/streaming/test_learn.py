import io
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from tests.catalog import MODELS, model_class

Dynamic = sc.DynamicLogisticRegression
INCREMENTAL = [name for name in MODELS if hasattr(model_class(name), "partial_fit")]


def orders(n_rows=2400):
    """New shops and words keep coming, and some amounts and labels are missing."""
    random, row = np.random.default_rng(0), np.arange(n_rows)
    amount, shop = random.gamma(2, 10, n_rows).round(2), random.integers(0, 3 + row // 150)
    word = random.integers(0, 5 + row // 20, (2, n_rows))
    late = amount / 10 + 3 * (shop % 2) + word[0] % 2 + random.logistic(size=n_rows) > 4
    return pd.DataFrame(
        {
            "amount": np.where(row % 97 == 50, np.nan, amount),
            "shop": [f"shop {n}" for n in shop],
            "note": [f"w{a} and v{b}" for a, b in word.T],
            "late": np.where(row % 31 == 7, "", np.where(late, "yes", "no")),
        }
    )


TABLE, READ = orders(), {"label": "late", "text": ["note"], "ngrams": 2}


def text_of(table):
    return table.to_csv(index=False).encode()


class Dripping(io.RawIOBase):
    """Gives a few bytes at a time."""

    def __init__(self, text, most):
        self._text, self._sizes = io.BytesIO(text), np.random.default_rng(0)
        self._most = most

    def read(self, size=-1):
        return self._text.read(min(size, self._sizes.integers(1, self._most)))


@pytest.fixture
def run(tmp_path):
    def run(source, model=None, **options):
        model, file = Dynamic() if model is None else model, tmp_path / "predictions.csv"
        file.unlink(missing_ok=True)
        source = text_of(source) if isinstance(source, pd.DataFrame) else source
        source = io.BytesIO(source) if isinstance(source, bytes) else source
        report = sc.learn(model, source, predictions=file, **options)
        return model, report, pd.read_csv(file)

    return run


def assert_same(a, b):
    assert (a.recipe_, a.n_rows_seen_) == (b.recipe_, b.n_rows_seen_)
    np.testing.assert_array_equal(a.coef_, b.coef_)


def test_earlier_predictions_are_kept(run, tmp_path):
    model, _, found = run(TABLE[:1200], **READ)
    file, later = tmp_path / "predictions.csv", io.BytesIO(text_of(TABLE[1200:]))
    for learner in model, Dynamic():
        with pytest.raises(ValueError, match=r"holds earlier predictions.*predictions="):
            sc.learn(learner, later, predictions=file)
    sc.learn(model, later, predictions=tmp_path / "later.csv")
    assert pd.read_csv(file).equals(found) and len(pd.read_csv(tmp_path / "later.csv")) == 1200


def test_the_report_is_that_of_the_predictions(run):
    model, report, found = run(TABLE, **READ)
    known = TABLE.late != ""
    assert list(found) == ["prediction", "proba_no", "proba_yes"]
    assert (len(found), model.n_rows_seen_, report.n_rows) == (2400, 2400, known.sum())
    truth, forecast = TABLE.late[known] == "yes", found.proba_yes[known]
    assert report.log_loss == pytest.approx(metrics.log_loss(truth, forecast))
    assert report.roc_auc == pytest.approx(metrics.roc_auc_score(truth, forecast), abs=1e-4)
    assert report.accuracy == (found.prediction == TABLE.late)[known].mean()
    assert report.log_loss < 0.8 * report.baseline["log_loss"]
    constant = (truth.cumsum().shift(fill_value=0) + 0.5) / (np.arange(len(truth)) + 1)
    sizes = np.diff(report.course["rows"], prepend=0)
    mean = np.average(report.course["constant"], weights=sizes)
    assert mean == pytest.approx(metrics.log_loss(truth, constant))


def test_new_levels_and_words_are_learnt_and_saved(run, tmp_path):
    model, *_ = run(TABLE, save_to=tmp_path / "m.sclf", **READ)
    weights = dict(zip(model.feature_names_in_, model.coef_[0], strict=True))
    assert weights["shop=shop 11"] > 0.5 and weights["shop=shop 12"] < -0.5
    assert "note:w100 and" in weights
    later = orders(2500)[2400:].assign(late="")
    with pytest.warns(sc.DataWarning, match="unseen"):
        rows = sc.open_dataset(later.drop(columns="late"), like=model)
    loaded = sc.load(tmp_path / "m.sclf")
    expected = np.asarray(loaded.predict_proba(rows))
    np.testing.assert_allclose(run(later, loaded)[2].iloc[:, 1:], expected, atol=1e-12)


@pytest.mark.parametrize("most", [40, 5000])
def test_the_way_that_bytes_arrive_changes_nothing(run, most):
    model, _, expected = run(TABLE, **READ)
    dripped, _, found = run(Dripping(text_of(TABLE), most), **READ)
    assert_same(dripped, model)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_files_frames_and_batches_give_one_model(run, tmp_path):
    model, _, expected = run(TABLE, **READ)
    parts = [TABLE[:300], TABLE[300:301], TABLE[301:1700][TABLE.columns[::-1]], TABLE[1700:]]
    files = [tmp_path / name for name in ("a.csv", "b.csv.gz", "c.csv", "d.csv")]
    for part, file in zip(parts, files, strict=True):
        part.to_csv(file, index=False)
    TABLE.to_parquet(tmp_path / "all.parquet", row_group_size=700)
    batches = map(pa.RecordBatch.from_pandas, (p.reset_index(drop=True) for p in parts))
    for source in files, iter(parts), batches, tmp_path / "all.parquet":
        other, _, found = run(source, **READ)
        assert_same(other, model)
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("stop", [300, 1500])
def test_a_stop_and_a_resume_equal_one_run(run, tmp_path, stop):
    whole, _, expected = run(TABLE, **READ)
    run(TABLE[:stop], save_to=tmp_path / "m.sclf", **READ)
    resumed, _, found = run(TABLE[stop:], sc.load(tmp_path / "m.sclf"), **READ)
    assert_same(resumed, whole)
    np.testing.assert_array_equal(found, expected[stop:])


def test_a_row_without_a_label_is_not_learnt(run):
    model, other = run(TABLE, **READ)[0], run(TABLE[TABLE.late != ""], **READ)[0]
    assert model.recipe_ == other.recipe_
    np.testing.assert_array_equal(model.coef_, other.coef_)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
@pytest.mark.parametrize("name", INCREMENTAL)
def test_no_prediction_depends_on_its_own_or_a_later_label(run, name):
    table = TABLE[:1300].drop(columns="note")
    settings = {"reg_param": 0.1} if name == "qda" else {}
    _, report, expected = run(table, model_class(name)(**settings), label="late")
    assert report.roc_auc > 0.55
    for row in 40, 1100:
        changed = table.copy()
        changed.loc[row:, "late"] = changed.late.map({"yes": "no", "no": "yes", "": ""})
        found = run(changed, model_class(name)(**settings), label="late")[2]
        pd.testing.assert_frame_equal(found[: row + 1], expected[: row + 1])
        assert not found.equals(expected)


def numbers(n_rows=1500, n_classes=2):
    random = np.random.default_rng(0)
    y = random.integers(0, n_classes, n_rows)
    X = random.poisson(random.uniform(1, 4, (n_classes, 3))[y]).astype(float)
    return X, y, pd.DataFrame(X, columns=list("abc")).assign(y=y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", INCREMENTAL)
def test_the_model_is_that_of_partial_fit(run, name, n_classes):
    X, y, table = numbers(n_classes=n_classes)
    settings = {"shuffle": False} if "shuffle" in model_class(name)().get_params() else {}
    model, expected = (model_class(name)(**settings).partial_fit(X[:100], y[:100]) for _ in "ab")
    run(table[100:], model, label="y")
    expected.partial_fit(X[100:], y[100:])
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-8)
    assert model.n_rows_seen_ == expected.n_rows_seen_ == 1500


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        Dynamic(),
        sc.SGDLogisticRegression(shuffle=False, class_weight={0: 2}),
        sc.PegasosSVM(shuffle=False, multi_class="ovo"),
        sc.Perceptron(shuffle=False),
    ],
    ids=repr,
)
def test_online_models_score_each_row_as_they_stand(run, model, n_classes):
    X, y, table = numbers(140, n_classes)
    model, stepwise = (
        type(model)(**model.get_params()).partial_fit(X[:100], y[:100]) for _ in "ab"
    )
    found = run(table[100:], model, label="y")[2].iloc[:, 1:].to_numpy()
    for row in range(100, 140):
        say = getattr(stepwise, "predict_proba", stepwise.decision_function)
        np.testing.assert_allclose(found[row - 100], say(X[[row]])[0], atol=1e-9)
        stepwise.partial_fit(X[[row]], y[[row]])


@pytest.mark.parametrize("name", ["multinomial-nb", "gaussian-nb", "lda", "qda"])
def test_a_half_life_is_a_weight_for_each_row(run, name):
    X, y, table = numbers()
    model = run(table[:900], model_class(name)(), label="y", half_life=200)[0]
    run(table[900:], model)
    expected = model_class(name)().fit(X, y, 0.5 ** (np.arange(1500)[::-1] / 200))
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("kind", [Dynamic, sc.GaussianNB, sc.NearestCentroid])
def test_a_late_class_is_learnt_and_gets_no_column(run, kind):
    X, y, table = numbers(4000, 3)
    table = table.assign(a=X[:, 0] + 9 * (y == 0))[(y > 0) | (table.index > 2000)]
    with pytest.warns(sc.DataWarning, match="a new class, 0"):
        model, report, found = run(table, kind(), label="y")
    assert model.classes_.tolist() == [0, 1, 2]
    assert list(found)[1:] == (["score"] if kind is sc.NearestCentroid else ["proba_1", "proba_2"])
    assert (found.prediction[-300:] == 0).sum() == pytest.approx((table.y[-300:] == 0).sum(), abs=5)
    np.testing.assert_array_equal(
        report.confusion, metrics.confusion_matrix(table.y, found.prediction)
    )


@pytest.mark.parametrize("kind", [Dynamic, sc.GaussianNB, sc.SGDLogisticRegression, sc.PegasosSVM])
def test_a_tuned_threshold_decides_and_is_kept(run, tmp_path, kind):
    X, y, table = numbers(3000, 4)
    y, table = (y == 0).astype(int), table.assign(y=(y == 0).astype(int))
    model = sc.tune_thresholds(kind(), (X[:1500], y[:1500]))
    [threshold] = model.thresholds_
    _, report, found = run(table[1500:], model, label="y", save_to=tmp_path / "m")
    values, usual = found.iloc[:, -1], 0 if kind is sc.PegasosSVM else 0.5
    assert (found.prediction == (values >= threshold)).all()
    assert (found.prediction != (values >= usual)).any()
    assert report.accuracy == (found.prediction == y[1500:]).mean()
    assert model.thresholds_ == sc.load(tmp_path / "m").thresholds_ == [threshold]
    if kind in (Dynamic, sc.GaussianNB):
        with pytest.warns(sc.DataWarning, match="new class"):
            run(table[:50].assign(y=2), model, label="y")
        assert not hasattr(model, "thresholds_") and len(model.predict(X)) == 3000


def test_a_stream_may_begin_with_one_class(run):
    table = numbers(3000)[2].sort_values("y")
    with pytest.warns(sc.DataWarning, match="new class"):
        model, report, _ = run(table, label="y")
    assert model.classes_.tolist() == [0, 1] and report.n_rows == 3000
    with pytest.raises(sc.DataError, match=r"only one class.*classes="):
        run(table, sc.PegasosSVM(), label="y")
    assert run(table, sc.PegasosSVM(), label="y", classes=["0", "1"])[0].n_rows_seen_ == 3000


BAD_LINES = {
    b"12x,shop 1,word,no": "'12x' is not a number",
    b"1,shop 1,word,no,5": "5 fields",
    b"1,caf\xe9,word,no": "not UTF-8",
    b"1,shop 1,word,maybe": "'maybe' is not among the classes",
    b'1,"shop 1,word,no\n2,"a"b,word,no': "quote",
}


@pytest.mark.slow
@pytest.mark.parametrize("line", [600, 1800])
@pytest.mark.parametrize("bad", BAD_LINES)
def test_a_bad_line_stops_the_run_or_is_skipped(run, bad, line):
    lines, options = text_of(TABLE).splitlines(), READ | {"classes": ["no", "yes"]}
    text, model = b"\n".join([*lines[: line - 1], bad, *lines[line - 1 :]]), Dynamic()
    quoted = b'"' in bad  # its second line is a good one by itself
    with pytest.raises(
        sc.DataError, match=rf"line {line}\b.*{BAD_LINES[bad]}.*skip_bad_lines=True"
    ):
        run(text, model, **options)
    assert model.n_rows_seen_ == line - 2
    with pytest.warns(sc.DataWarning, match="Skipped"):
        _, report, found = run(text, skip_bad_lines=True, **options)
    assert len(found) == 2400 + quoted
    if not quoted:
        assert report.log_loss == pytest.approx(run(TABLE, **options)[1].log_loss, rel=1e-12)


def test_a_damaged_second_file_loses_nothing_of_the_first(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    TABLE.drop(columns="shop").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(sc.DataError, match="'shop' of the training data is missing"):
        sc.learn(model := Dynamic(), [tmp_path / "a.csv", tmp_path / "b.csv"], **READ)
    assert model.n_rows_seen_ == 2400


def test_an_input_is_never_overwritten(tmp_path):
    TABLE.to_csv(file := tmp_path / "a.csv", index=False)
    for keyword in "predictions", "save_to":
        with pytest.raises(ValueError, match="also an input"):
            sc.learn(Dynamic(), tmp_path / "*.csv", **{keyword: file}, **READ)
    assert file.read_bytes() == text_of(TABLE)


def test_a_decimal_comma_may_show_late(run):
    model = run(b"x;y\n0,5;1\n2,5;0\n", label="y")[0]
    assert len(run(Dripping(b"x;y\n1;0\n2;0\n1,5;1\n", 2), model)[2]) == 3


def test_a_byte_outside_the_encoding_is_a_bad_line(run):
    with pytest.raises(sc.DataError, match="line 2402"):
        run(text_of(TABLE) + b"1,\x81,word,no\n", model := Dynamic(), encoding="cp1252", **READ)
    assert model.n_rows_seen_ == 2400


def test_a_waiting_iterator_is_saved(tmp_path):
    def frames():
        yield TABLE
        deadline = time.monotonic() + 60
        while not (tmp_path / "m").exists():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    sc.learn(Dynamic(), frames(), save_to=tmp_path / "m", save_every=0.5, **READ)
    assert sc.load(tmp_path / "m").n_rows_seen_ == 2400


def test_a_stray_index_or_namespace_ends_no_run(run):
    rows = b"1 |a 1:1\n0 |a 2:1\n" * 600
    with sc.config(memory="200MB"), pytest.warns(sc.DataWarning) as caught:
        model = run(Dripping(rows + b"1 |a 8000000:1\n1 |b 1:1\n" + rows, 9), skip_bad_lines=True)[
            0
        ]
    assert (model.n_features_in_, model.n_rows_seen_) == (2, 2401)
    assert "second namespace" in str(caught[0].message) and "Dropped 1" in str(caught[1].message)


def test_numbers_among_hashed_names_keep_their_size(run):
    X = np.random.default_rng(0).uniform(0, 10, (4000, 3))
    text = "".join(f"{1 if a + b < 8 else -1} | a:{a} b:{b} c:{c} word{int(c)}\n" for a, b, c in X)
    assert run(text.encode())[1].log_loss < 0.06
    wide, y = sp.hstack([sp.csr_array((4000, 2000)), X]), X[:, 0] + X[:, 1] < 8
    assert Dynamic().fit(wide, y).score(wide, y) > 0.99


def test_labels_may_come_late_or_stop_coming(run):
    frames = [TABLE[:1200].assign(late=""), TABLE[1200:2000], TABLE[2000:].drop(columns="late")]
    with pytest.warns(sc.DataWarning, match="no label column"):
        model, report, _ = run(iter(frames), classes=["no", "yes"], **READ)
    assert (model.n_rows_seen_, report.n_rows) == (2400, (TABLE.late[1200:2000] != "").sum())


def test_held_rows_outlive_an_error_of_the_source():
    def frames():
        yield TABLE[:500]
        raise ConnectionError

    with pytest.raises(ConnectionError):
        sc.learn(model := Dynamic(), frames(), **READ)
    assert model.n_rows_seen_ == 500


def test_growth_stops_at_the_limits(run):
    with pytest.warns(sc.DataWarning, match="has reached its limit"):
        model = run(TABLE, max_levels=5, max_words=40, **READ)[0]
    assert model.n_features_in_ == 2 + 5 + 40


@pytest.mark.slow
def test_a_crossed_pair_is_learnt(run):
    a, b = np.random.default_rng(0).integers(0, 2, (2, 2000))
    table = pd.DataFrame({"a": np.array(["x", "x:"])[a], "b": np.array([":y", "y"])[b], "y": a ^ b})
    assert run(table, label="y")[1].accuracy < 0.6
    for options in {}, {"hash_bits": 10}, {"drop": ["a", "b"]}:
        model, report, _ = run(table, label="y", cross=[("a", "b")], **options)
        assert report.accuracy > 0.98
        assert model.score(sc.open_dataset(table, like=model)) == 1
    rows = sc.open_dataset(table, label="y", cross=[(1, 2)])
    assert rows.feature_names[4:] == ["a:b=x::y", "a:b=x:y", "a:b=x\\:::y", "a:b=x\\::y"]
    assert sc.LogisticRegression().fit(rows).score(rows) == 1


@pytest.mark.slow
def test_svmlight_grows_wider(run, tmp_path):
    random = np.random.default_rng(0)
    X = sp.random_array((3000, 2000), density=0.01, rng=random).toarray().round(3)
    X[:1000, 1500:], X[0, 1499], X[-1, -1] = 0, 1, 1
    y = (X @ random.normal(size=2000) > 0).astype(int)
    dump_svmlight_file(X, y, text := io.BytesIO(), zero_based=False)
    model, _, expected = run(text.getvalue())
    np.testing.assert_allclose(model.coef_, Dynamic().fit(sp.csr_array(X), y).coef_, atol=1e-9)
    dripped, _, found = run(Dripping(text.getvalue(), 3000))
    assert_same(dripped, model)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    first = np.flatnonzero(X[:, 1500:].any(axis=1))[0]
    with pytest.raises(sc.DataError, match=rf"line {first + 1}: .* width of 1,500.*n_features="):
        run(text.getvalue(), fixed := sc.MultinomialNB())
    assert fixed.n_rows_seen_ == first
    (file := tmp_path / "wide.svm").write_bytes(text.getvalue())
    np.testing.assert_allclose(run(file, sc.MultinomialNB())[0].feature_count_[1], X[y == 1].sum(0))


def test_a_model_of_arrays_needs_a_sign_of_the_first_index(run):
    def model():
        return sc.MultinomialNB().fit(np.eye(3), [0, 1, 1])

    with pytest.raises(sc.DataError, match="zero_based=True or"):
        run(b"0 2:5\n", model())
    assert run(b"0 2:5\n1 0:1\n", model())[0].feature_count_[0].tolist() == [1, 0, 5]
    assert run(b"0 2:5\n1 3:1\n", model())[0].feature_count_[0].tolist() == [1, 5, 0]


@pytest.mark.slow
def test_vowpal_wabbit_names_are_hashed_and_bad_lines_skipped(run):
    lines = [b"1 |a good x:2", b"-1 2 |a bad", b"|a good", b"1 |a x:"] * 400
    with pytest.warns(sc.DataWarning) as caught:
        model, report, found = run(b"\n".join(lines), skip_bad_lines=True)
    assert "line 4:" in str(caught[0].message) and "400 bad lines" in str(caught[-1].message)
    assert (model.n_features_in_, report.n_rows, report.total_weight) == (2**18, 800, 1200)
    assert found.prediction[-3:].tolist() == [1, -1, 1]


def test_a_store_and_a_fitted_pipeline(run, tmp_path):
    X, y, _ = numbers()
    model = make_pipeline(sc.features.StandardScaler(), sc.GaussianNB()).fit(X[:500], y[:500])
    run(sc.write_dataset(tmp_path / "s.zarr", X[500:], y[500:], chunk_rows=300).store.url, model)
    expected = sc.GaussianNB().fit(model[0].transform(X), y)
    np.testing.assert_allclose(model[1].theta_, expected.theta_)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (sc.LogisticRegression(), {}, "cannot learn from a stream"),
        (Dynamic(), {"half_life": 100}, "for one-pass models"),
        (Dynamic(), {"label": None}, "have no labels"),
        (Dynamic(), {"cross": [("shop", "late")]}, "cannot pair"),
        (Dynamic(drift=-1), {}, "drift of DynamicLogisticRegression must be"),
    ],
)
def test_refusals(run, model, options, message):
    with pytest.raises(ValueError, match=message):
        run(TABLE, model, **READ | options)


@pytest.mark.parametrize(
    ("file", "options", "best_of_vowpal_wabbit"),
    [
        ("bank/bank-full.csv.gz", {"label": "y", "drop": ["duration"]}, 0.2801),
        ("drift/electricity.csv.gz", {"label": "class"}, 0.3437),
        ("adult/adult.data", {"label": 15}, 0.3416),
    ],
)
def test_public_streams(public_data, file, options, best_of_vowpal_wabbit):
    assert sc.learn(Dynamic(), public_data / file, **options).log_loss < best_of_vowpal_wabbit


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
@pytest.mark.parametrize(
    ("before", "n_bad", "rows"),
    [("", 998, "1 | 1:2\n-1 | 2:3\n"), ("1 |\n", 1, "1 | red:2\n-1 | blue:3\n")],
)
def test_skipped_vowpal_wabbit_lines_among_the_first_change_nothing(tmp_path, before, n_bad, rows):
    counts = []
    for bad in ("", "no bar\n" * n_bad):
        (path := tmp_path / "rows.vw").write_text(before + bad + rows * 20)
        model = sc.MultinomialNB()
        sc.learn(model, path, skip_bad_lines=True)
        counts.append(model.feature_count_)
    np.testing.assert_array_equal(*counts)


def payments(shares):
    """500 rows for each share of fraud."""
    random = np.random.default_rng(0)
    fraud = random.random(500 * len(shares)) < np.repeat(shares, 500)
    amount = random.normal(2 * fraud)
    return pd.DataFrame({"amount": amount, "y": np.where(fraud, "fraud", "legit")})


@pytest.mark.parametrize("kind", [Dynamic, sc.GaussianNB, sc.SGDLogisticRegression])
@pytest.mark.parametrize("shares", [[0.7, 0.7, 0.1, 0.1], [0.1, 0.1, 0.1, 0.9]])
def test_the_rarer_class_of_all_rows_is_positive(kind, shares, tmp_path):
    table, model, file = payments(shares), kind(), tmp_path / "predictions.csv"
    report = sc.learn(model, [table], label="y", predictions=file)
    written, fraud = pd.read_csv(file), table.y == "fraud"
    assert report.pos_label == sc.evaluate(model, table).pos_label == "fraud"
    assert report.f1 == pytest.approx(metrics.f1_score(fraud, written.prediction == "fraud"))
    predicted, observed, weight = report.calibration
    assert np.average(predicted, weights=weight) == pytest.approx(written.proba_fraud.mean())
    assert np.average(observed, weights=weight) == pytest.approx(fraud.mean())
    assert (np.diff(predicted) > 0).all()
    assert sc.learn(model, [payments([0.95] * 9)]).pos_label == "fraud"
    assert sc.evaluate(model, table).pos_label == "fraud"


def test_a_class_that_comes_after_a_resume_can_be_positive():
    model = Dynamic()
    sc.learn(model, [payments([0, 0])], label="y")
    with pytest.warns(sc.DataWarning, match="new class"):
        sc.learn(model, [payments([0.8])])
    assert sc.evaluate(model, payments([0.5])).pos_label == "fraud"
