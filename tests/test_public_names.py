"""The public surface: what is in it, what type checkers see of it, and its docstrings."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import stream_clf as sc

# A name that is added here can never be taken back.
SURFACE = {
    "stream_clf": """
        DataError DataWarning Dataset config convert open_dataset write_dataset save load
        evaluate evaluate_scores write_predictions decide calibrate cross_validate compare learn
        explain BernoulliNB ComplementNB GaussianNB MultinomialNB NearestCentroid
        KNeighborsClassifier LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis
        RidgeClassifier LinearSVM LogisticRegression ProbitRegression Perceptron
        SGDLogisticRegression PegasosSVM DynamicLogisticRegression AdditiveClassifier features
        metrics report synthetic export AutoClassifier top_k tune_thresholds
        BoostedTreesClassifier drift
    """,
    "stream_clf.features": "Nystroem PCA QuadraticFeatures StandardScaler TfidfTransformer",
    "stream_clf.metrics": "ConfusionMatrix RocHistogram TopLabels",
    "stream_clf.report": """
        plot_calibration plot_confusion plot_learning_curve plot_precision_recall plot_roc
        plot_top_features write_report
    """,
    "stream_clf.synthetic": "rcv1_shaped tall_dense",
}
# Users never construct a Dataset, and its other members serve the package itself.
DATASET_MEMBERS = ["n_rows", "n_features", "shape", "classes", "feature_names"]
DATASET_MEMBERS += ["head", "split", "to_dask"]

NAMES = {
    name: getattr(import_module(package), name)
    for package, names in SURFACE.items()
    for name in names.split()
}


def own_members(cls):
    """The public methods and properties that a class does not owe to another library."""
    if cls is sc.Dataset:
        return {name: getattr(cls, name) for name in DATASET_MEMBERS}
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("stream_clf"):
            members |= {name: getattr(cls, name) for name in vars(base) if name[0] != "_"}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, property)
        or (inspect.isroutine(member) and member.__module__.startswith("stream_clf"))
    }


def documented_parameters(docstring):
    """Those with an entry of their own. The manual gives all of a joint entry the same default."""
    section = re.search(r"^Parameters\n-{10}\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", docstring, re.M | re.S)
    return set(re.findall(r"^\**(\w+)(?: :.*)?\n    \S", section[1], re.M) if section else [])


def check_docstring(name, thing):
    docstring = thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)
    assert docstring, f"{name} has no docstring"
    if callable(thing) and thing not in (sc.Dataset, sc.DataError, sc.DataWarning):
        parameters = inspect.signature(thing).parameters
        documented = documented_parameters(inspect.cleandoc(docstring))
        expected = set(parameters) - {"self"}
        assert not expected - documented, f"{name} does not document all its parameters"
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            assert not documented - expected, f"{name} documents parameters that it lacks"


@pytest.mark.parametrize("package", SURFACE)
def test_the_surface_is_as_intended(package):
    assert sorted(import_module(package).__all__) == sorted(SURFACE[package].split())


@pytest.mark.parametrize(
    "package", [sc, sc.features, sc.report], ids=lambda package: package.__name__
)
def test_type_checkers_see_the_lazy_names(package):
    stub = ast.parse(Path(package.__file__).with_suffix(".pyi").read_text())
    exported = {
        alias.asname: getattr(
            import_module("." * statement.level + (statement.module or ""), "stream_clf"),
            alias.name,
        )
        for statement in stub.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
    assert exported == {name: getattr(package, name) for name in package.__all__}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="LogisticRegresion"):
        _ = sc.LogisticRegresion


def test_the_dataset_names_its_public_members():
    listed = re.findall(r"`(\w+)`", sc.Dataset.__doc__.partition("public members")[2])
    assert listed == DATASET_MEMBERS
    assert dir(sc.synthetic.tall_dense(10)) == sorted(DATASET_MEMBERS)


@pytest.mark.parametrize("name", NAMES)
def test_docstrings_cover_the_parameters(name):
    check_docstring(name, NAMES[name])
    if inspect.isclass(NAMES[name]):
        for member_name, member in own_members(NAMES[name]).items():
            check_docstring(f"{name}.{member_name}", member)
