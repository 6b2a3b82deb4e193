import functools
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.cli.app import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
slow = functools.partial(pytest.param, marks=pytest.mark.slow)

ODD = "Jo\"b'; -- /* \\ %s"
LEVELS = ["it's", 'a"b', "x'); DROP TABLE data; --", "/* c", "back\\", "a:b\\:", "é\nü", None]
LABELS = np.array(["no'; --", 'y"es\\', "/* ? */"])


def table(n, seed, n_classes=2):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "Age": rng.normal(40, 10, n),
            "v1": rng.integers(0, 50, n),
            ODD: pd.Series(rng.choice(np.array(LEVELS, object), n), dtype=object),
            "shop": pd.Series(rng.choice(["web", "store"], n), dtype=object),
            "flag": rng.random(n) < 0.5,
        }
    )
    score = np.sin(frame.Age / 6) + (frame.v1 - 25) * (frame.Age - 40) / 150 + frame.flag
    score += frame[ODD].isin(LEVELS[::2]) + rng.normal(size=n)
    frame.loc[rng.random(n) < 0.1, "Age"] = np.nan
    return frame, LABELS[np.asarray(pd.qcut(score, n_classes, labels=False))]


def later_rows():
    frame = table(40, 1)[0]
    frame.loc[0, ODD], frame.loc[1, "shop"], frame.loc[2, ODD] = "new", None, ""
    frame.loc[3:4, "Age"] = 1e6, 0.0
    return frame


def check(engine, model, X, **types):
    labels, numbers = engine(model, X, **types)
    expected = getattr(model, "predict_proba", None) or model.decision_function
    expected = np.reshape(expected(X), (len(X), -1))
    np.testing.assert_allclose(numbers, expected, rtol=1e-12, atol=engine.tolerance)
    assert labels == model.predict(X).tolist()


def after(*steps):
    return make_pipeline(*steps, sc.LogisticRegression())


F = sc.features
MODELS = {
    "logistic": sc.LogisticRegression,
    "ovr": lambda: sc.LogisticRegression(multi_class="ovr"),
    "ovo": lambda: sc.LinearSVM(multi_class="ovo"),
    "probit": sc.ProbitRegression,
    "lda": sc.LinearDiscriminantAnalysis,
    "qda": lambda: sc.QuadraticDiscriminantAnalysis(reg_param=0.1),
    "ridge": sc.RidgeClassifier,
    "centroid": sc.NearestCentroid,
    "sgd": lambda: sc.SGDLogisticRegression(random_state=0),
    "dynamic": sc.DynamicLogisticRegression,
    "gaussian": sc.GaussianNB,
    "multinomial": sc.MultinomialNB,
    "complement": sc.ComplementNB,
    "bernoulli": sc.BernoulliNB,
    "additive": lambda: sc.AdditiveClassifier(pairs=[("Age", "v1"), ("Age", ODD), (ODD, "shop")]),
    "pca": lambda: after(F.StandardScaler(), F.PCA(3), F.QuadraticFeatures()),
    "nystroem": lambda: after(F.Nystroem(n_components=8, random_state=0)),
    "tfidf": lambda: after(F.TfidfTransformer(sublinear_tf=True)),
    "l1": lambda: after(F.TfidfTransformer(norm="l1")),
}
QUICK = {"logistic", "gaussian", "bernoulli"}


@functools.cache
def fitted(name, n_classes):
    return MODELS[name]().fit(*table(400, 0, n_classes))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", [name if name in QUICK else slow(name) for name in MODELS])
def test_a_model_agrees_on_raw_rows(engine, name, n_classes):
    check(engine, fitted(name, n_classes), later_rows())


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["ovo", "gaussian", "probit"])
def test_calibration(engine, name, n_classes):
    check(engine, sc.calibrate(fitted(name, n_classes), *table(300, 2, n_classes)), later_rows())


@pytest.mark.slow
@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.AdditiveClassifier])
def test_the_whole_recipe(engine, kind):
    def rows(n, seed):
        (frame, y), rng = table(n, seed), np.random.default_rng(seed)
        frame["when"] = pd.to_datetime(rng.integers(-(10**9), 5 * 10**9, n), unit="s")
        frame["zone"], frame["gappy"] = rng.integers(1, 4, n), rng.choice([1, 2, np.nan], n)
        frame["rare"] = pd.Series(rng.zipf(1.5, n).astype(str), dtype=object)
        frame.loc[::7, "when"], frame.loc[::5, "v1"] = pd.NaT, -999
        return frame.assign(y=np.where(frame.when.dt.month % 2 == 1, y[0], y))

    data = sc.open_dataset(
        rows(600, 0),
        label="y",
        categorical=["zone", "gappy", "rare"],
        cross=[(ODD, "shop"), ("zone", "flag")],
        missing=["-999"],
        divide=4,
        min_count=3,
    )
    model = kind().fit(data)
    assert any(column.get("pooled") for column in model.recipe_["inputs"])
    assert any(column.get("month") for column in model.recipe_["inputs"])
    check(engine, model, rows(150, 1).drop(columns="y"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [sc.MultinomialNB, sc.DynamicLogisticRegression])
def test_wide_arrays(engine, kind):
    X = np.random.default_rng(0).poisson(0.3, (30, 1010)).astype(float)
    check(engine, kind().fit(X, np.arange(30) % 3), X[:5])


@pytest.mark.slow
def test_thousands_of_levels(engine):
    levels = np.array([f"k{k}" for k in range(900)] * 30, object)
    frame = pd.DataFrame({name: np.roll(levels, k) for k, name in enumerate("abc")}, dtype=object)
    y = np.random.default_rng(0).integers(0, 3, len(frame))
    model = sc.BernoulliNB().fit(sc.open_dataset(frame.assign(y=y), label="y", min_count=1))
    assert model.n_features_in_ > 2000
    check(engine, model, frame[:2500:100])


def test_ties_go_to_the_first_class_and_an_empty_class_has_no_chance(engine):
    X = np.array([[1.0, 0], [0, 1], [0, 0], [1, 1]])
    model = sc.MultinomialNB().partial_fit(X[:2], [5, 7], classes=[3, 5, 7])
    check(engine, model, X)
    assert engine(model, X)[0] == [5, 7, 5, 5]


def test_a_gap_that_predict_refuses_gives_no_probability(engine):
    model = sc.BernoulliNB().fit(np.eye(2), [False, True])
    labels, numbers = engine(model, np.array([[np.nan, 1], [0, 1]]))
    assert np.isnan(numbers).tolist() == [[True, True], [False, False]]
    assert labels[1] == 1


@pytest.mark.slow
def test_a_model_that_takes_gaps_in_an_array_scores_them(engine):
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[::5, 0] = np.nan
    check(engine, sc.AdditiveClassifier().fit(X, ~(X[:, 0] < X[:, 1])), X[:30])


def test_the_command_names_the_table_and_keeps_keys(database, tmp_path):
    model, frame = fitted("logistic", 2), later_rows().assign(k0=np.arange(40))
    sc.save(model, tmp_path / "m.sclf")
    for name in "stage0", "My \"t'; --":
        database.load(frame, name)
        flags = ["--table", name, "--dialect", database.dialect, "--keep", "k0,v1"]
        assert run(["export", str(tmp_path / "m.sclf"), "-o", str(database.path), *flags]) == 0
        answer = database.answer()
        assert list(answer) == ["prediction", *(f"proba_{c}" for c in model.classes_), "k0", "v1"]
        assert answer[["k0", "v1"]].equals(frame[["k0", "v1"]])


def test_an_absent_column_is_an_error(database):
    with pytest.raises(Exception, match="shop"):
        database(fitted("logistic", 2), later_rows().drop(columns="shop"))


def scored_by_duckdb(words, folder, types=""):
    """The model of a CSV file with these words, and the query's answers on DuckDB's own load."""
    import duckdb

    rng, path = np.random.default_rng(0), folder / "orders.csv"
    paid = rng.choice([*words, ""], 300)
    late = (paid == words[0]) ^ (rng.random(300) < 0.1)
    pd.DataFrame({"paid": paid, "x": rng.normal(size=300), "y": late}).to_csv(path, index=False)
    rows = sc.open_dataset(path, label="y", categorical=["paid"])
    model = sc.LogisticRegression().fit(rows)
    sc.export(model, folder / "m.sql")
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE data AS FROM read_csv(?{types})", [str(path)])
        answer = database.execute((folder / "m.sql").read_text("utf-8")).df()
    return answer.iloc[:, 1:].to_numpy(), np.asarray(model.predict_proba(rows))


@pytest.mark.parametrize(
    "words",
    [
        *[("yes", "no"), ("NO", "Yes"), ("t", "f"), ("TRUE", "FALSE")],
        *[("1.50", "2.25", "3"), ("1e3", "0.00001"), ("0x1F", "0x20"), ("7.00", "8")],
        ("12345678901234567890123", "22345678901234567890123"),
        ("1234567890123456789", "1234567890123456788"),
        ("2020-01-31", "2020-02-01"),
    ],
)
def test_levels_survive_the_type_that_duckdb_guesses(tmp_path, words):
    np.testing.assert_allclose(*scored_by_duckdb(words, tmp_path), atol=1e-9)


@pytest.mark.parametrize(
    "words",
    [("yes", "Yes", "no"), ("1.1", "1.10"), ("31/01/2020", "01/02/2020"), ("10:30", "11:00")],
)
def test_a_guessed_type_that_hides_the_level_stops_the_query(tmp_path, words):
    import duckdb

    with pytest.raises(duckdb.Error, match="Load its column as text"):
        scored_by_duckdb(words, tmp_path)
    as_text = ", types={'paid': 'VARCHAR'}"
    np.testing.assert_allclose(*scored_by_duckdb(words, tmp_path, as_text), atol=1e-9)


def of_levels(levels, others=()):
    """A model that gives each level its own probability, and rows of these and other cells."""
    cells = [level for level in levels for _ in range(20)]
    y = [row <= k for k in range(len(levels)) for row in range(20)]
    rows = sc.open_dataset(pd.DataFrame({"c": cells, "y": y}), label="y", categorical=["c"])
    return sc.LogisticRegression().fit(rows), pd.DataFrame({"c": [*levels, *others]}, dtype=object)


def test_levels_are_told_apart_as_by_predict_whatever_the_collation(database):
    levels = ["a", "A", "á", "ß", "ss", "a\\b", "😀", "😁", "7", "1.50", "True", "yes"]
    others = ["a ", "\ta\r\n", "\xa0A\u3000", "a\u0301", "Á", "7.000", "7.", "1.5", "1", "YES"]
    loose = {"duckdb": "TEXT COLLATE NOCASE.NOACCENT", "sqlite": "TEXT COLLATE NOCASE"}
    check(database, *of_levels(levels, others), c=loose.get(database.dialect, "TEXT"))


@pytest.mark.parametrize("kind", ["DOUBLE PRECISION", "DECIMAL(12, 6)", "FLOAT4"])
def test_levels_in_a_column_of_numbers(database, kind):
    check(database, *of_levels(["1.10", "007", "2.3", "8", "1e-5"], ["9", "1.6", None]), c=kind)


@pytest.mark.parametrize(
    ("kind", "levels"),
    [
        ("DOUBLE PRECISION", [0.0, 1.0]),
        ("DOUBLE PRECISION", [1e-5, 1e-7, 1e14, 1e15, 1e16, -1e16, 1e21]),
        ("FLOAT4", [0.0, 1e5, 1e6, 2e9]),
        ("BIGINT", [0, 10**6, 10**15 - 1, 10**16]),
    ],
)
def test_a_typed_number_is_its_level_however_the_database_writes_it(database, kind, levels):
    model, rows = of_levels([-1, *levels], [-levels[0], 5])  # the first scores like no level
    check(database, model, rows.astype(type(levels[0])), c=kind)


def test_typed_decimals_are_levels_at_any_scale(database):
    model, rows = of_levels([Decimal("1.50"), Decimal("2.25"), Decimal(3)], [Decimal("1.55")])
    check(database, model, rows, c="DECIMAL(12, 6)")


@pytest.mark.parametrize("role", ["categorical", "drop"])
def test_crossed_floats_are_levels_at_any_scale(database, role):
    rows = pd.DataFrame({"c": [1.5, 2.25, 3.0] * 20, "shop": ["a", "b"] * 30})
    table = rows.assign(y=np.arange(60) % 6 < 2)
    data = sc.open_dataset(table, label="y", cross=[("c", "shop")], **{role: ["c"]})
    check(database, sc.LogisticRegression().fit(data), rows, c="DECIMAL(12, 6)")


def test_a_number_that_could_be_two_levels_stops_the_query(database):
    with pytest.raises(Exception, match="Load its column as text"):
        database(*of_levels(["7", "007"]), c="INTEGER")


@pytest.mark.parametrize("cell", ["NA", "12%", "1,5"])
def test_text_that_is_no_number_stops_the_query(database, cell):
    model = sc.LogisticRegression().fit(pd.DataFrame({"x": [1, 2, None, 4]}), [0, 0, 1, 1])
    check(database, model, pd.DataFrame({"x": ["1.5", "-2e1", None]}, dtype=object))
    with pytest.raises(Exception, match=cell):
        database(model, pd.DataFrame({"x": [cell]}, dtype=object))


@pytest.mark.parametrize(
    ("cells", "clear", "doubtful"),
    [
        (["1.200,5", "2,25", "4.512", "3"], "4512", "4.512"),
        (["1200", "2", "4512", "3"], "1.25", " 1.250 "),
        (["12%", "2.5%", "45%", "3%"], None, "12"),
    ],
)
def test_text_that_predict_reads_otherwise_stops_the_query(database, cells, clear, doubtful):
    model = sc.LogisticRegression().fit(pd.DataFrame({"x": cells}), [0, 0, 1, 1])
    check(database, model, pd.DataFrame({"x": [clear, None]}, dtype=object))
    with pytest.raises(Exception, match="Convert x to numbers"):
        database(model, pd.DataFrame({"x": [doubtful]}, dtype=object))
    typed = pd.DataFrame({"x": [4.512]})
    expected = model.predict_proba(typed if clear else pd.DataFrame({"x": ["4.512%"]}))
    for kind in "DOUBLE PRECISION", "DECIMAL(12, 3)":
        np.testing.assert_allclose(database(model, typed, x=kind)[1], expected, atol=1e-9)


@pytest.mark.parametrize("cell", ["01/02/20", "2020", "2020-13-01"])
def test_text_that_is_no_date_stops_the_query(database, cell):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60)})
    model = sc.LogisticRegression().fit(days, np.arange(60) > 30)
    with pytest.raises(Exception, match=r"no ISO date|out of range"):
        database(model, pd.DataFrame({"day": [cell]}, dtype=object))


def test_iso_dates_are_read_in_utc_whatever_the_zone_of_the_session(database):
    hours = pd.DataFrame({"at": pd.date_range("2021-03-01", periods=400, freq="5h")})
    model = sc.LogisticRegression().fit(hours, hours["at"].dt.hour > 11)
    if database.dialect == "duckdb":  # the servers start in another zone
        database.run("SET timezone = 'America/New_York'")
    plain = ["2021-03-02", "2021-03-14 02:30", "2021-03-02T11:59:59.9996", "1969-12-31 23:59:59.5"]
    zoned = ["2021-03-02T13:00:00+05:30", "2021-03-02 23:00:00.25-08:00", "2021-03-02T13:00:00Z"]
    texts = [*plain, "", None] + zoned * (database.dialect != "mysql")
    for kind in "TEXT", "VARCHAR(40)":
        check(database, model, pd.DataFrame({"at": texts}, dtype=object), at=kind)
    check(database, model, hours[:24])
    check(database, model, hours[::24], at="DATE")
    if database.dialect != "mysql":
        check(database, model, pd.DataFrame({"at": zoned}, dtype=object), at="TIMESTAMPTZ")


@pytest.mark.slow
@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_the_types_and_modes_of_mysql(database):
    check(database, *of_levels([False, True], [None]), c="BIT")
    for kind in "CHAR(9) CHARACTER SET latin1", "VARBINARY(9)", "ENUM('é', 'b', 'c')":
        check(database, *of_levels(["é", "b"], ["c", None]), c=kind)
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60)})
    for kind in "DATE", "TIMESTAMP", "TEXT":
        check(database, sc.LogisticRegression().fit(days, np.arange(60) > 30), days, day=kind)
    with pytest.raises(Exception, match="x0 is no number"):
        database(wide(1), pd.DataFrame({"x0": ["01:00:00"]}, dtype=object), x0="TIME")
    database(fitted("logistic", 3), later_rows())
    usual = database.answer()
    database.run("SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL'")
    try:
        assert database.answer().equals(usual)
    finally:
        database.run("SET sql_mode = DEFAULT")


def test_the_postgres_query_can_be_translated(tmp_path):
    import duckdb
    import sqlglot

    model, data = fitted("logistic", 3), later_rows()
    sc.export(model, tmp_path / "m.sql", dialect="postgres")
    [query] = sqlglot.transpile((tmp_path / "m.sql").read_text("utf-8"), "postgres", "duckdb")
    with duckdb.connect() as database:
        answer = database.register("data", data).execute(query).df()
    np.testing.assert_allclose(answer.iloc[:, 1:], model.predict_proba(data), atol=1e-9)


def small(columns, y=("a", "b"), **reading):
    frame = pd.DataFrame({**columns, "y": y})
    return sc.BernoulliNB().fit(sc.open_dataset(pd.concat([frame] * 5), label="y", **reading))


def wide(width, n_classes=2):
    return sc.MultinomialNB().fit(np.eye(n_classes, width), np.arange(n_classes))


@pytest.mark.parametrize(
    ("make", "file", "keywords", "message"),
    [
        (lambda: small({"note": ["aa bb", "cc"]}, text=["note"]), "m.sql", {}, "column 'note'"),
        (lambda: small({"c": ["a", "b"]}, hash_bits=4), "m.onnx", {}, "Hashed"),
        (lambda: sc.KNeighborsClassifier(1).fit(np.eye(2), [0, 1]), "m.sql", {}, "KNeighbors"),
        (lambda: small({"c": ["a\0b", "b"]}), "m.sql", {}, "NUL"),
        (lambda: small({"c": [1, 2], "C": [2, 1]}), "m.sql", {}, "'c' and 'C'"),
        (lambda: small({"label": [1, 2]}), "m.onnx", {}, "named 'label'"),
        (lambda: small({"c": [1, 2]}, ["a" * 60, "b"]), "m.sql", {"dialect": "postgres"}, "63"),
        (lambda: small({"c": [1, 2]}, ["😀", "b"]), "m.sql", {"dialect": "mysql"}, "emoji"),
        (lambda: wide(2), "m.sql", {"keep": "Prediction"}, "two columns"),
        (lambda: wide(2), "m.sql", {"dialect": "bigquery"}, "export to postgres, translate"),
        (lambda: wide(2), "m.onnx", {"table": "t"}, "no table"),
        (lambda: wide(2), "m.json", {}, ".sql or .onnx"),
        (lambda: wide(2100), "m.sql", {"dialect": "sqlite"}, "room for 2,000"),
        (lambda: wide(3000, 100), "m.sql", {}, "over 250,000 coefficients"),
        (lambda: wide(400_000), "m.onnx", {}, "over 300,000 operations"),
    ],
)
def test_refusals_write_nothing(tmp_path, make, file, keywords, message):
    model = make()
    with pytest.raises(ValueError, match=message):
        sc.export(model, tmp_path / file, **keywords)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("package", "file"), [("sqlglot", "m.sql"), ("onnx", "m.onnx")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, package, file):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        sc.export(wide(2), tmp_path / file)


def test_duckdb_computes_each_stage_once_under_a_limit(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    model, rows = fitted("logistic", 2), later_rows().assign(v1=range(40))
    sc.export(model, tmp_path / "m.sql", keep=["v1"])
    query = f"FROM ({(tmp_path / 'm.sql').read_text('utf-8')}) ORDER BY v1 LIMIT 3"
    with duckdb.connect() as database:
        database.from_df(rows).create("data")
        first = [row[1] for row in database.sql(query).fetchall()]
        # A join on row ids copies each expression into all of its uses, which can take minutes.
        assert "rowid" not in database.sql(f"EXPLAIN (FORMAT json) {query}").fetchall()[0][1]
    np.testing.assert_allclose(first, model.predict_proba(rows)[:3, 0])


def test_a_trend_with_placeholder_dates(engine):
    days = np.datetime64("2020-01-01", "s") + np.arange(60) * 86_400
    days[:3] = "9999-12-31", "1900-01-01", "NaT"
    frame = pd.DataFrame({"ends": days})
    check(engine, sc.LogisticRegression().fit(frame, np.arange(60) > 30), frame)


@pytest.mark.parametrize("engine", ["onnx"], indirect=True)
def test_onnx_trims_spaces_and_stops_at_other_untidy_text(engine):
    cells = ["a b", "a  b", "c", "7", ""] * 8
    model = sc.LogisticRegression().fit(pd.DataFrame({"shop": cells}), np.arange(40) % 5)
    for padded in [" a b", "a  b  ", " c ", " 7.0", "  ", " NA ", " new "], [" ", ""]:
        rows = pd.DataFrame({"shop": padded})
        labels, probabilities = engine(model, rows)
        assert labels == model.predict(rows).tolist()
        assert probabilities == pytest.approx(model.predict_proba(rows), abs=1e-9)
    for untidy in "c\r", " \tc", "c\N{NO-BREAK SPACE}", "\na\nb", "7.00":
        with pytest.raises(Exception, match="Trim the cells of shop"):
            engine(model, pd.DataFrame({"shop": ["c", untidy]}))
