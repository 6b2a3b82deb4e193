import copy
import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import preprocessing
from sklearn.pipeline import Pipeline, make_pipeline

import stream_clf as sc
from tests.catalog import MODELS
from tests.fixtures.make import HERE, X, fitted_models, y

NAMES = [*MODELS, "calibrated", "pipeline", "projected", "sparse-knn", "unpenalised", "one-vs-one"]
ODD = None, True, -1, 0, 1, 2, 5, 2**31, 2**62, 0.5, "", "ovo", [], {"float": "nan"}, {"tuple": []}
# The models are fitted on a few noisy rows.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Perceptron did not converge", "ignore:.*no better than a constant"
)


@pytest.fixture(scope="module")
def models():
    return fitted_models()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.sclf"


def members_of(file):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("header.json")), members


def rewrite(file, header, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in {"header.json": json.dumps(header), **members}.items():
            archive.writestr(name, content)


def places(node):
    """Every (container, key) of a JSON value."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def arrays_in(header):
    return [node[key] for node, key in places(header) if key == "array"]


@pytest.mark.parametrize("name", NAMES)
def test_a_model_comes_back_as_it_was(name, models, file):
    sc.save(models[name], file)
    first, loaded = file.read_bytes(), sc.load(file)
    np.testing.assert_array_equal(loaded.decision_function(X), models[name].decision_function(X))
    assert repr(loaded) == repr(models[name])
    sc.save(loaded, file)
    assert file.read_bytes() == first
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    "labels",
    [
        y == "low",
        np.arange(90) % 3 - 1.0,
        np.char.add(y, "é\n"),
        y.astype(object),
        X[:, :2] > 1,
        X[:, :1].repeat(2, 1) > 1,
    ],
    ids=["bool", "float", "text", "objects", "multilabel", "equal labels"],
)
@pytest.mark.parametrize("kind", [sc.PegasosSVM, sc.LogisticRegression])
def test_labels_come_back_as_they_were(kind, labels, file):
    model = kind().fit(X, labels)
    for saved in (model, sc.calibrate(model, X, labels)):
        sc.save(saved, file)
        np.testing.assert_array_equal(sc.load(file).predict(X), saved.predict(X), strict=True)


@pytest.mark.parametrize(
    "model",
    [
        sc.PegasosSVM(random_state=np.random.RandomState(0), class_weight={"low": 2}),
        sc.SGDLogisticRegression(parallel="average"),
        sc.QuadraticDiscriminantAnalysis(),  # which cannot predict after the first rows
        sc.RidgeClassifier(class_weight="balanced"),
        sc.BernoulliNB(binarize=np.float32(1)),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:The rows are kept")
def test_a_save_in_the_middle_of_learning_changes_nothing(model, file):
    sc.save(model.partial_fit(X[:6], y[:6]), file)
    resumed, unbroken = (m.partial_fit(X[6:], y[6:]) for m in (sc.load(file), model))
    np.testing.assert_array_equal(resumed.decision_function(X), unbroken.decision_function(X))


def test_what_cannot_be_saved_leaves_the_old_file(file):
    file.write_bytes(b"old")
    with pytest.raises(ValueError, match="not fitted"):
        sc.save(sc.GaussianNB(), file)
    with pytest.raises(TypeError, match="Normalizer"):
        sc.save(make_pipeline(preprocessing.Normalizer(), sc.GaussianNB()).fit(X, y), file)
    with pytest.raises(TypeError, match="range"):
        sc.save(sc.GaussianNB().fit(X, y).set_params(priors=range(3)), file)
    assert file.read_bytes() == b"old"


def test_other_files_are_refused(models, file):
    with pytest.raises(sc.DataError, match="There is no model file at"):
        sc.load(file)
    for content in (b"", pickle.dumps(models["lda"])):
        file.write_bytes(content)
        with pytest.raises(sc.DataError, match="not a stream_clf model file"):
            sc.load(file)


def test_a_newer_version_is_refused_by_name(models, file):
    sc.save(models["lda"], file)
    header, members = members_of(file)
    rewrite(file, header | {"version": 7, "content": {"something new": 1}}, members)
    with pytest.raises(sc.DataError, match=r"model.sclf has model format version 7.*Upgrade"):
        sc.load(file)


def test_a_small_file_cannot_take_much_memory(file):
    header = {"kind": "model", "version": 1}
    bulk, array = {"arrays/0": bytes(2**20)}, {"array": [0, "|u1", [2**20]]}
    tracemalloc.start()
    try:
        for content, compression in [
            ([array] * 1000, zipfile.ZIP_STORED),
            ({"array": [0, "<f8", [2**40]]}, zipfile.ZIP_STORED),
            ({"array": [0, "(1000,1000)f8", [-1]]}, zipfile.ZIP_STORED),
            (array, zipfile.ZIP_DEFLATED),
        ]:
            rewrite(file, header | {"content": content}, bulk, compression)
            with pytest.raises(sc.DataError, match="damaged"):
                sc.load(file)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_raw_damage_is_refused_or_changes_nothing(models, file):
    sc.save(models["pegasos"], file)
    whole, random = np.fromfile(file, np.uint8), np.random.default_rng(0)
    for trial in range(600):
        damaged, at = whole.copy(), random.integers(len(whole))
        damaged[at : at + 1 + trial % 4] ^= random.integers(1, 256, dtype=np.uint8)
        (damaged[:at] if trial % 10 == 0 else damaged).tofile(file)
        try:
            model = sc.load(file)
        except sc.DataError:
            continue
        sc.save(model, file)
        assert file.read_bytes() == whole.tobytes()


def use(file, original):
    """Whether the file loads. If it does, using it may be refused, but must not break."""
    try:
        model = sc.load(file)
    except sc.DataError:
        return False
    uses = [lambda: model.predict(X), lambda: model.predict(sp.csr_array(X))]
    if hasattr(model, "merge"):
        uses += [lambda: model.merge(original), lambda: original.merge(model)]
    if hasattr(model, "partial_fit"):
        uses.append(lambda: model.partial_fit(X, y))
    for attempt in uses:
        try:
            attempt()
        except (
            ValueError
        ) as error:  # settings are the user's to change, so they fail as the user's do
            assert isinstance(error, sc.DataError) or any(
                map(str(error).__contains__, settings(original))
            )
    return True


def settings(model):
    return {name.rpartition("__")[2] for name in model.get_params()}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_every_array_that_is_used_must_have_its_shape_and_type(name, models, file):
    sc.save(models[name], file)
    header, members = members_of(file)
    expected = models[name].decision_function(X)
    for entry in arrays_in(header):
        number, dtype, shape = entry
        array = np.frombuffer(members[f"arrays/{number}"], dtype).reshape(shape)
        changed = [array[None], array.astype(">f8" if array.dtype.kind == "f" else "S3")]
        for axis in range(array.ndim):
            changed += [array.repeat(2, axis), *np.split(array, [1], axis)]
        for other in changed:
            entry[1:] = other.dtype.str, other.shape
            rewrite(file, header, members | {f"arrays/{number}": other.tobytes()})
            if use(file, models[name]):
                np.testing.assert_array_equal(sc.load(file).decision_function(X), expected)
        entry[1:] = dtype, shape


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # an altered setting may give any warning
def test_altered_values_are_refused_or_do_no_harm(name, models, file):
    sc.save(models[name], file)
    (original, members), random = members_of(file), np.random.default_rng(0)
    loaded = 0
    for trial in range(80):
        header, altered = copy.deepcopy(original), dict(members)
        if trial % 5 == 0:
            member = random.choice(list(members))
            altered[member] = random.bytes(len(members[member]))
        else:
            spots = list(places(header))
            (node, key), (other, other_key) = (
                spots[n] for n in random.integers(len(spots), size=2)
            )
            odd = ODD[random.integers(len(ODD))]
            node[key] = odd if trial % 5 > 1 else copy.deepcopy(other[other_key])
        rewrite(file, header, altered)
        loaded += use(file, models[name])
    assert 0 < loaded < 80


@pytest.mark.slow
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_file_loads_and_scores_without_scikit_learn(version):
    script = f"""
import json, sys
import numpy as np
from stream_clf.chunk import Chunk
from stream_clf.location import Location
from stream_clf.models.model_file import read_model

folder, scores = Location.of({str(HERE / f"models-{version}")!r}), {{}}
for name in "lda", "logistic", "pegasos", "calibrated", "pipeline":
    model, chunk = read_model(folder / f"{{name}}.sclf"), Chunk(np.array({X[:5].tolist()}))
    for step in model.steps:
        chunk = step.chunk_map()(chunk)
    scores[name] = model.classifier.scorer().scores(chunk.rows).tolist()
assert "sklearn" not in sys.modules
print(json.dumps(scores))
"""
    found = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    expected = json.loads((HERE / f"models-{version}" / "scores.json").read_text())
    for name, scores in found.items():
        np.testing.assert_allclose(scores, expected[name], atol=1e-9)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    ("old", "new"),
    [('"category"', '"colour"'), ('["green", "red"]', '["green"]'), ('"table"', "7")],
)
def test_a_damaged_recipe_is_refused(version, old, new, file):
    header, members = members_of(HERE / f"models-{version}" / "table.sclf")
    assert old in json.dumps(header)
    rewrite(file, json.loads(json.dumps(header).replace(old, new)), members)
    with pytest.raises(sc.DataError, match=r"model.sclf is damaged.*recipe"):
        sc.load(file)


@pytest.mark.parametrize("scale", [0.0, -1.0, np.nan])
@pytest.mark.parametrize(
    "steps",
    [
        [],
        [sc.features.PCA(2)],
        [sc.features.Nystroem(n_components=9)],
        [sc.features.StandardScaler()],
    ],
    ids=["knn", "pca", "nystroem", "scaler"],
)
def test_a_scale_that_is_not_positive_is_refused(steps, scale, file):
    rows = sc.open_dataset(pd.DataFrame({"a": X[:, 0], "b": 100 * X[:, 1], "y": y}), label="y")
    sc.save(make_pipeline(*steps, sc.KNeighborsClassifier()).fit(rows), file)
    header, members = members_of(file)
    fields = (dict(zip(*node[key], strict=True)) for node, key in places(header) if key == "dict")
    number = next(filter(None, (f.get("scales", f.get("scale")) for f in fields)))["array"][0]
    rewrite(file, header, members | {f"arrays/{number}": np.array([1, scale]).tobytes()})
    with pytest.raises(sc.DataError, match=r"damaged.*scales?_ must be positive"):
        sc.load(file)


def test_a_pipeline_keeps_its_names_and_its_nesting(file):
    steps = Pipeline([("scale", sc.features.StandardScaler()), ("nothing", None)])
    last = Pipeline([("skip", "passthrough"), ("bayes", sc.GaussianNB())])
    model = Pipeline([("first", steps), ("last", last)]).fit(X, y)
    sc.save(model, file)
    assert repr(sc.load(file)) == repr(model)
    np.testing.assert_array_equal(sc.load(file).predict_proba(X), model.predict_proba(X))
