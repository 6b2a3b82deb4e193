"""The one list of models. It names their classes without importing them, so `--help` is quick."""

import functools
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Entry:
    """A model's short name, its two classes and its traits.

    Attributes
    ----------
    name
        As the command line, `compare` and model files spell it.
    method, estimator
        Classes, or their addresses as "module:Class".
    role
        A "classifier" or a "chooser" can be chosen by its name, and `compare` tries the former.
    compared_with
        The settings that `compare` tries it with.
    """

    name: str
    method: type | str
    estimator: type | str
    role: Literal["classifier", "chooser", "step", "wrapper"] = "classifier"
    compared_with: Mapping[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The name of the estimator, by which users know the model."""
        return address_of(self.estimator).rpartition(":")[2]

    @functools.cached_property
    def addresses(self) -> tuple[str, str]:
        return address_of(self.method), address_of(self.estimator)

    @property
    def method_class(self) -> Any:
        return _resolved(self.method)

    def seeded(self, seed: int) -> Any:
        """The method with its default settings, and this seed if it takes one."""
        method = self.method_class()
        return method.updated({"random_state": seed} if "random_state" in vars(method) else {})

    @property
    def estimator_class(self) -> Any:
        return _resolved(self.estimator)


ENTRIES: dict[str, Entry] = {}


def register(name: str, method: type | str, estimator: type | str, **traits: Any) -> None:
    """Make a model known to model files, `compare` and the command line."""
    ENTRIES[name] = Entry(name, method, estimator, **traits)


def classifier_names(choosers: bool = False) -> list[str]:
    roles = ("chooser", "classifier") if choosers else ("classifier",)
    return [name for name, entry in ENTRIES.items() if entry.role in roles]


def classifier_named(name: str) -> Entry:
    names = classifier_names(choosers=True)
    if name not in names:
        raise ValueError(f"There is no model {name!r}. Choose from {', '.join(names)}.")
    return ENTRIES[name]


def entry_of(kind: type) -> Entry:
    """The entry of a method's or an estimator's class, or of its nearest base that has one."""
    for address in map(address_of, kind.__mro__):
        for entry in ENTRIES.values():
            if address in entry.addresses:
                return entry
    raise TypeError(f"{kind.__name__} is not a registered model.")


def address_of(kind: type | str) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__}:{kind.__name__}"


def _resolved(kind: type | str) -> Any:
    return pkgutil.resolve_name(kind) if isinstance(kind, str) else kind


def _ours(name: str, method: str, estimator: str, **traits: Any) -> None:
    register(name, f"stream_clf.models.{method}", f"stream_clf.estimators.{estimator}", **traits)


_ours("auto", "auto:AutoMethod", "auto:AutoClassifier", role="chooser")
_ours("centroid", "one_pass.centroid:CentroidMethod", "neighbors:NearestCentroid")
_ours("knn", "neighbors.knn:NeighborsMethod", "neighbors:KNeighborsClassifier")
_ours("gaussian-nb", "one_pass.gaussian_nb:GaussianMethod", "naive_bayes:GaussianNB")
_ours("multinomial-nb", "one_pass.counting_nb:MultinomialMethod", "naive_bayes:MultinomialNB")
_ours("bernoulli-nb", "one_pass.counting_nb:BernoulliMethod", "naive_bayes:BernoulliNB")
_ours("complement-nb", "one_pass.counting_nb:ComplementMethod", "naive_bayes:ComplementNB")
_ours("lda", "one_pass.lda:LdaMethod", "discriminant:LinearDiscriminantAnalysis")
_ours(
    "qda",
    "one_pass.qda:QdaMethod",
    "discriminant:QuadraticDiscriminantAnalysis",
    compared_with={"shrinkage": "oas"},  # without it, one constant column would rule QDA out
)
_ours("least-squares", "one_pass.ridge:RidgeMethod", "discriminant:RidgeClassifier")
_ours("logistic", "linear.likelihood:LogisticMethod", "iterative:LogisticRegression")
_ours("probit", "linear.likelihood:ProbitMethod", "iterative:ProbitRegression")
_ours("perceptron", "linear.online:PerceptronMethod", "online:Perceptron")
_ours("sgd-logistic", "linear.online:SgdLogisticMethod", "online:SGDLogisticRegression")
_ours("pegasos", "linear.online:PegasosMethod", "online:PegasosSVM")
_ours("svm", "linear.svm:SvmMethod", "iterative:LinearSVM")
_ours("dynamic", "linear.dynamic:DynamicMethod", "online:DynamicLogisticRegression")
_ours("additive", "additive.method:AdditiveMethod", "additive:AdditiveClassifier")
_ours("trees", "trees.method:TreesMethod", "trees:BoostedTreesClassifier")
_ours("calibrated", "calibration:PlattMethod", "calibration:CalibratedClassifier", role="wrapper")
_ours("standardize", "steps.scaler:ScalerMethod", "steps:StandardScaler", role="step")
_ours("tfidf", "steps.tfidf:TfidfMethod", "steps:TfidfTransformer", role="step")
_ours("pca", "steps.pca:PcaMethod", "steps:PCA", role="step")
_ours("nystroem", "steps.nystroem:NystroemMethod", "steps:Nystroem", role="step")
_ours("quadratic", "steps.quadratic:QuadraticMethod", "steps:QuadraticFeatures", role="step")
