"""What type checkers and editors see of the names that `__init__.py` loads on first use."""

from stream_clf import features as features
from stream_clf import metrics as metrics
from stream_clf import report as report
from stream_clf import synthetic as synthetic
from stream_clf.api.reading import convert as convert
from stream_clf.api.reading import open_dataset as open_dataset
from stream_clf.api.reading import write_dataset as write_dataset
from stream_clf.data.dataset import Dataset as Dataset
from stream_clf.engine.config import config as config
from stream_clf.errors import DataError as DataError
from stream_clf.errors import DataWarning as DataWarning
from stream_clf.models.bernoulli_nb import BernoulliNB as BernoulliNB
from stream_clf.models.centroid import NearestCentroid as NearestCentroid
from stream_clf.models.complement_nb import ComplementNB as ComplementNB
from stream_clf.models.gaussian_nb import GaussianNB as GaussianNB
from stream_clf.models.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
from stream_clf.models.logistic import LogisticRegression as LogisticRegression
from stream_clf.models.multinomial_nb import MultinomialNB as MultinomialNB
from stream_clf.models.neighbors import KNeighborsClassifier as KNeighborsClassifier
from stream_clf.models.pegasos import PegasosSVM as PegasosSVM
from stream_clf.models.perceptron import Perceptron as Perceptron
from stream_clf.models.probit import ProbitRegression as ProbitRegression
from stream_clf.models.qda import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis
from stream_clf.models.ridge import RidgeClassifier as RidgeClassifier
from stream_clf.models.sgd_logistic import SGDLogisticRegression as SGDLogisticRegression
from stream_clf.models.svm import LinearSVM as LinearSVM
from stream_clf.persistence import load as load
from stream_clf.persistence import save as save
from stream_clf.selection.calibrate import calibrate as calibrate
from stream_clf.selection.compare import compare as compare
from stream_clf.selection.cross_validate import cross_validate as cross_validate
from stream_clf.selection.decide import decide as decide
from stream_clf.selection.evaluate import evaluate as evaluate
from stream_clf.selection.evaluate import evaluate_scores as evaluate_scores
from stream_clf.selection.predictions import write_predictions as write_predictions

__version__: str
