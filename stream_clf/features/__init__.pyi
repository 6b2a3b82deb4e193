"""What type checkers see of the names that `__init__.py` loads on first use."""

from stream_clf.estimators.steps import PCA as PCA
from stream_clf.estimators.steps import Nystroem as Nystroem
from stream_clf.estimators.steps import QuadraticFeatures as QuadraticFeatures
from stream_clf.estimators.steps import StandardScaler as StandardScaler
from stream_clf.estimators.steps import TfidfTransformer as TfidfTransformer
