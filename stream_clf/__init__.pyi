"""The public names. Type checkers read this file, and so does `__init__.py`."""

from . import features as features
from . import metrics as metrics
from . import report as report
from . import synthetic as synthetic
from .api.explaining import explain as explain
from .api.exporting import export as export
from .api.files import load as load
from .api.files import save as save
from .api.learning import learn as learn
from .api.predicting import calibrate as calibrate
from .api.predicting import decide as decide
from .api.predicting import evaluate as evaluate
from .api.predicting import top_k as top_k
from .api.predicting import write_predictions as write_predictions
from .api.reading import convert as convert
from .api.reading import open_dataset as open_dataset
from .api.reading import write_dataset as write_dataset
from .api.scores import evaluate_scores as evaluate_scores
from .api.selection import compare as compare
from .api.selection import cross_validate as cross_validate
from .api.selection import tune_thresholds as tune_thresholds
from .data.dataset import Dataset as Dataset
from .engine.config import config as config
from .errors import DataError as DataError
from .errors import DataWarning as DataWarning
from .estimators.additive import AdditiveClassifier as AdditiveClassifier
from .estimators.auto import AutoClassifier as AutoClassifier
from .estimators.discriminant import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
from .estimators.discriminant import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis
from .estimators.discriminant import RidgeClassifier as RidgeClassifier
from .estimators.iterative import LinearSVM as LinearSVM
from .estimators.iterative import LogisticRegression as LogisticRegression
from .estimators.iterative import ProbitRegression as ProbitRegression
from .estimators.naive_bayes import BernoulliNB as BernoulliNB
from .estimators.naive_bayes import ComplementNB as ComplementNB
from .estimators.naive_bayes import GaussianNB as GaussianNB
from .estimators.naive_bayes import MultinomialNB as MultinomialNB
from .estimators.neighbors import KNeighborsClassifier as KNeighborsClassifier
from .estimators.neighbors import NearestCentroid as NearestCentroid
from .estimators.online import DynamicLogisticRegression as DynamicLogisticRegression
from .estimators.online import PegasosSVM as PegasosSVM
from .estimators.online import Perceptron as Perceptron
from .estimators.online import SGDLogisticRegression as SGDLogisticRegression
from .estimators.trees import BoostedTreesClassifier as BoostedTreesClassifier

__version__: str
