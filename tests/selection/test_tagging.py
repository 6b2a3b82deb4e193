"""Thresholds, the best labels of a row, a chosen C, and the model that chooses itself."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import logit
from sklearn import naive_bayes
from sklearn.metrics import f1_score, log_loss, ndcg_score
from sklearn.pipeline import make_pipeline

import stream_clf as sc

TOPICS = np.array([f"topic{k:02}" for k in range(12)])


def corpus(n_rows, seed):
    """Texts with one or more topics, of which the last are rare, and their indicator matrix."""
    random = np.random.default_rng(seed)
    shares = 0.5 ** (np.arange(12) / 2)
    Y = random.random((n_rows, 12)) < shares / 6
    Y[np.arange(n_rows), random.choice(12, n_rows, p=shares / shares.sum())] = True
    rates = 0.015 + np.repeat(Y, 30, axis=1) * 0.08
    counts = random.poisson(np.hstack([rates, np.full((n_rows, 2000), 0.005)]))
    words = np.array([f"w{j}" for j in range(counts.shape[1])])
    texts = [" ".join(words.repeat(row)) for row in counts]
    return texts, [TOPICS[row].tolist() for row in Y], sp.csr_array(counts), Y.astype(int)


TEXTS, TAGS, X, Y = corpus(1500, 0)
NEW_TEXTS, NEW_TAGS, X_NEW, Y_NEW = corpus(1500, 1)


@pytest.fixture(scope="module")
def plain():
    return sc.LogisticRegression(C=0.1).fit(X, Y)


@pytest.fixture(scope="module")
def tuned():
    return sc.tune_thresholds(sc.LogisticRegression(C=0.1), (X, Y))


@pytest.fixture(scope="module")
def tagger():
    return sc.AutoClassifier().fit(TEXTS, TAGS)


def at_k(truth, scores, k, weights=None):
    hits = np.take_along_axis(truth, np.argsort(-scores, axis=1, kind="stable")[:, :k], axis=1)
    precision, recall = hits.sum(axis=1) / k, hits.sum(axis=1) / np.maximum(truth.sum(axis=1), 1)
    ndcg = ndcg_score(truth, scores, k=k, sample_weight=weights, ignore_ties=True)
    return np.average(precision, weights=weights), np.average(recall, weights=weights), ndcg


@pytest.mark.parametrize("n_classes", [None, 3, 12])
def test_metrics_at_k_equal_plain_numpy(n_classes):
    random = np.random.default_rng(0)
    scores, weights = random.normal(size=(500, n_classes or 12)), random.random(500)
    y = random.integers(0, n_classes, 500) if n_classes else (random.random((500, 12)) < 0.2) * 1
    truth = np.eye(n_classes, dtype=int)[y] if n_classes else y
    report = sc.evaluate_scores(y, da.from_array(scores, chunks=(70, -1)), weights)
    halves = [
        sc.metrics.TopLabels().update(y[run], scores[run], weights[run]) for run in np.s_[:99, 99:]
    ]
    for found in report, halves[0].merge(halves[1]):
        for k in 1, 3, 5:
            ours = found.precision_at[k], found.recall_at[k], found.ndcg_at[k]
            np.testing.assert_allclose(ours, at_k(truth, scores, k, weights))
    assert list(report.to_dict()["ndcg_at"]) == ["1", "3", "5"]
    assert report.to_frame().value["recall_at_3"] == report.recall_at[3]


def test_two_classes_have_no_metrics_at_k():
    assert sc.evaluate(sc.MultinomialNB().fit(X, Y[:, 0]), X, Y[:, 0]).precision_at is None


def test_a_metric_at_k_scores_folds():
    model = sc.LogisticRegression(C=0.1)
    result = sc.cross_validate(model, (X, Y), 3, scoring="ndcg_at_3", refit=False)
    test = result.folds() == 1
    scores = model.fit(X[~test], Y[~test]).decision_function(X[test])
    assert result.scores[0, 1] == pytest.approx(at_k(Y[test], scores, 3)[2], abs=1e-3)


@pytest.mark.parametrize("y", [Y, Y[:, 0], TOPICS[Y.argmax(axis=1)]], ids=["tags", "two", "many"])
@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
def test_top_k_sorts_the_probabilities_or_else_the_margins(kind, y, tmp_path):
    model = kind(C=0.1).fit(X, y)
    values = getattr(model, "predict_proba", model.decision_function)(X_NEW)
    values = np.c_[-values, values] if values.ndim == 1 else values
    order = np.argsort(-values, axis=1, kind="stable")[:, :2]
    expected = model.classes_[order], np.take_along_axis(values, order, axis=1)
    lazy = sc.top_k(model, sc.write_dataset(tmp_path / "rows.zarr", X_NEW, chunk_rows=400), 2)
    sc.write_predictions(model, X_NEW, tmp_path / "top.parquet", top=2)
    table = pd.read_parquet(tmp_path / "top.parquet")
    assert list(table) == ["prediction", "label_1", "score_1", "label_2", "score_2"]
    written = table[["label_1", "label_2"]].to_numpy(), table[["score_1", "score_2"]].to_numpy()
    for labels, scores in sc.top_k(model, X_NEW, 2), da.compute(*lazy), written:
        np.testing.assert_array_equal(labels, expected[0])
        np.testing.assert_allclose(scores, expected[1])
    with pytest.raises(ValueError, match=f"from 1 to {len(model.classes_)}, not 13"):
        sc.top_k(model, X_NEW, 13)


def test_each_label_can_have_its_own_threshold(plain, tmp_path):
    p, thresholds = plain.predict_proba(X_NEW), np.full(12, 0.5)
    thresholds[[3, 7]] = 0.2, 0.05
    expected = f1_score(Y_NEW, p >= thresholds, average="macro", zero_division=0)
    for given in thresholds, {3: 0.2, 7: 0.05}:
        assert sc.evaluate(plain, X_NEW, Y_NEW, threshold=given).macro_f1 == pytest.approx(expected)
        sc.write_predictions(plain, X_NEW, tmp_path / "tags.parquet", threshold=given)
        written = pd.read_parquet(tmp_path / "tags.parquet").prediction
        assert list(map(list, written)) == [list(np.flatnonzero(row)) for row in p >= thresholds]
    for wrong, cause in ({"earn": 0.2}, "names 'earn'"), ([0.2], "or 12"), ({3: 2}, "0 and 1"):
        with pytest.raises(ValueError, match=cause):
            sc.evaluate(plain, X_NEW, Y_NEW, threshold=wrong)


def test_tuned_thresholds_find_the_rare_labels(plain, tuned):
    before, after = (sc.evaluate(model, X_NEW, Y_NEW) for model in (plain, tuned))
    assert after.macro_f1 > before.macro_f1 + 0.1
    assert after.micro_f1 > before.micro_f1 + 0.03
    np.testing.assert_array_equal(tuned.coef_, plain.coef_)
    assert not hasattr(plain, "thresholds_")


@pytest.mark.slow
def test_every_way_of_predicting_uses_them(tuned, tmp_path):
    p = tuned.predict_proba(X_NEW)
    expected = p >= tuned.thresholds_
    untagged = np.flatnonzero(~expected.any(axis=1))
    expected[untagged, (logit(p) - logit(tuned.thresholds_))[untagged].argmax(axis=1)] = True
    assert len(untagged)
    sc.save(tuned, tmp_path / "model")
    for model in tuned, sc.load(tmp_path / "model"), pickle.loads(pickle.dumps(tuned)):
        np.testing.assert_array_equal(model.predict(X_NEW), expected)
    row = {f"x{j}": value for j, value in enumerate(X_NEW[[untagged[0]]].toarray()[0].tolist())}
    assert tuned.predict_one(row) == expected[untagged[0]].tolist()
    assert tuned.score(X_NEW, Y_NEW) == (expected == Y_NEW).all(axis=1).mean()
    micro_f1 = f1_score(Y_NEW, expected, average="micro")
    assert sc.evaluate(tuned, X_NEW, Y_NEW).micro_f1 == pytest.approx(micro_f1)


def test_a_row_may_stay_without_a_tag_if_a_training_row_had_none():
    tuned = sc.tune_thresholds(sc.LinearSVM(C=0.1), (X, Y[:, 4:]))
    expected = tuned.decision_function(X_NEW) >= tuned.thresholds_
    np.testing.assert_array_equal(tuned.predict(X_NEW), expected)


@pytest.mark.parametrize("kind", [sc.MultinomialNB, sc.ProbitRegression, sc.LinearSVM])
def test_a_prefit_model_gets_the_threshold_of_the_best_f1(kind):
    model, y = make_pipeline(sc.features.TfidfTransformer(), kind()).fit(X, Y[:, 5]), Y_NEW[:, 5]
    tuned, scores = sc.tune_thresholds(model, (X_NEW, y), "prefit"), model.decision_function(X_NEW)
    found = y[np.argsort(-scores)].cumsum()
    best = (2 * found / (np.arange(1, len(y) + 1) + y.sum())).max()
    assert f1_score(y, tuned.predict(X_NEW)) == pytest.approx(best)
    assert tuned.thresholds_.shape == (1,)


def test_thresholds_come_from_rows_that_the_model_did_not_learn():
    """A model this free fits every training row, so its own scores would leave the threshold."""
    tuned = sc.tune_thresholds(sc.LinearSVM(C=100), (X, Y[:, 6]))
    assert tuned.thresholds_[0] < -0.05
    assert sc.evaluate(tuned, X_NEW, Y_NEW[:, 6]).f1 > f1_score(
        Y_NEW[:, 6], tuned.decision_function(X_NEW) > 0
    )


def test_one_of_many_classes_has_no_threshold():
    with pytest.raises(sc.DataError, match="no threshold to tune"):
        sc.tune_thresholds(sc.LinearSVM(), (X, Y.argmax(axis=1)))


@pytest.mark.slow
@pytest.mark.parametrize("scale", [0.1, 1, 30])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_chosen_c_is_about_the_best_on_new_rows(scale, n_classes, tmp_path):
    random = np.random.default_rng(n_classes)
    rows = random.normal(size=(5400, 60))
    y = (
        rows @ random.normal(size=(60, n_classes)) / 4 + random.gumbel(size=(5400, n_classes))
    ).argmax(1)
    rows *= scale

    def loss_at(C):
        model = sc.LogisticRegression(C=C).fit(rows[:400], y[:400])
        return log_loss(y[400:], model.predict_proba(rows[400:])), model

    loss, chosen = loss_at("auto")
    assert loss < 1.03 * min(loss_at(C / scale**2)[0] for C in np.geomspace(1e-3, 10, 9))
    np.testing.assert_array_equal(chosen.coef_, loss_at(chosen.C_)[1].coef_)
    sc.save(chosen, tmp_path / "model")
    assert (sc.load(tmp_path / "model").C, sc.load(tmp_path / "model").C_) == ("auto", chosen.C_)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_an_svm_chooses_its_c_in_any_container(loss, tmp_path):
    model = sc.LinearSVM(C="auto", loss=loss).fit(X * 20, Y)
    assert model.C_ < 0.01
    stored = sc.write_dataset(tmp_path / "rows.zarr", X * 20, Y, chunk_rows=333)
    assert sc.LinearSVM(C="auto", loss=loss).fit(stored).C_ == model.C_


@pytest.mark.slow
def test_texts_and_lists_of_tags_make_a_tagger(tagger, tmp_path):
    report = sc.evaluate(tagger, NEW_TEXTS, NEW_TAGS)
    np.testing.assert_array_equal(tagger.classes_, TOPICS)
    predicted = tagger.predict(NEW_TEXTS)
    assert report.micro_f1 == pytest.approx(f1_score(Y_NEW, predicted, average="micro"))
    untuned = make_pipeline(sc.features.TfidfTransformer(), sc.LinearSVM()).fit(X, Y)
    assert report.macro_f1 > sc.evaluate(untuned, X_NEW, Y_NEW).macro_f1 + 0.1
    assert report.calibration_error < 0.02
    assert predicted.any(axis=1).all()
    sc.save(tagger, tmp_path / "model")
    loaded = sc.load(tmp_path / "model")
    assert not isinstance(loaded, sc.AutoClassifier)
    np.testing.assert_array_equal(loaded.thresholds_, tagger.thresholds_)
    for texts in pd.Series(NEW_TEXTS, name="body"), np.array(NEW_TEXTS), tuple(NEW_TEXTS):
        np.testing.assert_array_equal(loaded.predict(texts), predicted)
    assert tagger.predict_one({"text": NEW_TEXTS[0]}) == predicted[0].tolist()


@pytest.mark.slow
def test_tags_in_any_collection_and_counts_give_the_same_tagger(tagger):
    expected = tagger.predict_proba(NEW_TEXTS)
    for texts, tags in (pd.Series(TEXTS), pd.Series(TAGS)), (TEXTS, list(map(set, TAGS))):
        found = sc.AutoClassifier().fit(texts, tags).predict_proba(NEW_TEXTS)
        np.testing.assert_array_equal(found, expected)
    of_counts = sc.AutoClassifier().fit(X, TAGS)
    known = X_NEW * (X.sum(axis=0) > 0)  # a text's new words are not counted
    np.testing.assert_allclose(of_counts.predict_proba(known), expected, atol=1e-3)


def test_a_tagger_is_explained_by_its_words(tagger, tmp_path):
    explanation = sc.explain(tagger, NEW_TEXTS[:20])
    scores = tagger.decision_function(NEW_TEXTS[:20])
    np.testing.assert_allclose(explanation.values.sum(1) + explanation.base, scores)
    assert sc.explain(tagger, [""]).to_frame().shape == (1, 0)
    why = sc.explain(tagger, ["w1 w31 w999"], label="topic01")
    assert why.to_frame().iloc[0].idxmax() == "w31"
    assert why.values.sum() + why.base == pytest.approx(
        tagger.decision_function(["w1 w31 w999"])[0, 1]
    )
    sc.write_predictions(tagger, ["w1 w2 w3 w999"], tmp_path / "why.csv", explain=3, top=1)
    [row] = pd.read_csv(tmp_path / "why.csv").to_dict("records")
    assert row["label_1"] == "topic00"
    assert {row[f"reason_{n}"].split("=")[-1].split(":")[-1] for n in (1, 2, 3)} == {
        "w1",
        "w2",
        "w3",
    }


def test_the_shares_of_sparse_rows_stay_sparse_for_many_labels(plain, tmp_path):
    rows = X_NEW[:7]
    expected = rows.toarray()[:, :, None] * plain.coef_.T
    shares = sc.explain(plain, rows)
    assert shares.values.nnz <= rows.nnz * 12
    np.testing.assert_allclose(shares.values.toarray(), expected)
    frame, column = shares.to_frame(), rows.indices[0]
    assert frame.shape[1] <= rows.nnz * 12
    np.testing.assert_allclose(frame[f"x{column}"], expected[:, column])
    name, index = np.unravel_index(abs(expected[:5]).sum(axis=0).argmax(), expected.shape[1:])
    assert f"x{name}, class {index}" in shares._repr_html_()
    stored = sc.write_dataset(tmp_path / "rows.zarr", rows, chunk_rows=4)
    np.testing.assert_allclose(sc.explain(plain, stored).values, expected)
    one = sc.explain(plain, stored, label=3)
    np.testing.assert_allclose(one.values.compute().toarray(), expected[:, :, 3])
    with pytest.raises(ValueError, match=r"has a score .* not 'earn'"):
        sc.explain(plain, rows, label="earn")


@pytest.mark.slow
@pytest.mark.parametrize("n_each", [1, 2])
def test_classes_of_a_row_or_two_are_learnt(n_each):
    """Their folds do worse than chance, which must not turn the model upside down."""
    texts = [f"the w{row} w{row + 50}" for row in range(12)]
    classes = np.arange(12) // n_each
    model = sc.AutoClassifier().fit(texts, classes)
    np.testing.assert_array_equal(model.predict(texts), classes)
    np.testing.assert_array_equal(sc.top_k(model, texts, 1)[0][:, 0], classes)


def test_real_values_are_not_taken_for_counts():
    model = sc.AutoClassifier().fit(X * 0.3, Y.argmax(axis=1))
    assert not hasattr(model.best_model_, "steps")
    assert not hasattr(model, "thresholds_")
    np.testing.assert_allclose(model.predict_proba(X_NEW).sum(axis=1), 1)


def test_a_missing_value_in_wide_rows_is_refused():
    rows = X.toarray().astype(float)
    rows[700, 5] = np.nan
    with pytest.raises(sc.DataError, match="NaN in row 700, column 5"):
        sc.AutoClassifier().fit(rows, Y)


def test_the_choice_is_made_anew_in_each_fold():
    result = sc.cross_validate(sc.AutoClassifier(), (X, Y), 2, scoring="macro_f1")
    expected = sc.evaluate(result.best_model, X_NEW, Y_NEW).macro_f1
    assert expected - 0.2 < result.best_score < expected


@pytest.mark.parametrize(
    ("texts", "tags", "cause"),
    [
        (["a b", 3], [["x"], ["x", "y"]], "a string for each row"),
        (["an ox", "ox"], [["x"], [1, "y"]], "all strings or all integers"),
        (["an ox", "ox"], pd.Series([["x", "y"], None]), r"Row 1 .* pass \[\]"),
    ],
)
def test_texts_and_tags_in_doubt_are_refused(texts, tags, cause):
    with pytest.raises(sc.DataError, match=cause):
        sc.LinearSVM().fit(texts, tags)


def test_slips_in_a_call_are_explained(tagger):
    with pytest.raises(sc.DataError, match="fewer than two distinct tags"):
        sc.evaluate(tagger, ["a text", "another"], [[], []])
    with pytest.raises(TypeError, match=r"a tuple \(X, y\)"):
        sc.tune_thresholds(sc.MultinomialNB(), TEXTS, np.arange(len(TEXTS)) % 2)


def test_a_model_of_numbers_refuses_texts(plain):
    with pytest.raises(sc.DataError, match="not fitted on one column of text"):
        plain.predict(["a text"])


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "ComplementNB"])
def test_naive_bayes_learns_each_label_against_the_rest(name, tmp_path):
    kind, weights = getattr(sc, name), np.arange(1500) % 3
    expected = [getattr(naive_bayes, name)().fit(X, y, weights).predict_proba(X_NEW) for y in Y.T]
    whole = kind().fit(X, TAGS, weights)
    first, rest = (kind().fit(X[run], TAGS[run], weights[run]) for run in np.s_[:20, 20:])
    assert len(first.classes_) < 12
    sc.save(whole, tmp_path / "model")
    merged, resumed = (
        first.merge(rest),
        first.partial_fit(X[20:], TAGS[20:], sample_weight=weights[20:]),
    )
    for model in whole, sc.load(tmp_path / "model"), merged, resumed:
        np.testing.assert_allclose(model.predict_proba(X_NEW), np.array(expected)[..., 1].T, 1e-9)
