"""What type checkers and editors see of the names that `__init__.py` loads on first use."""

from stream_clf.features.quadratic import QuadraticFeatures as QuadraticFeatures
from stream_clf.features.scaler import StandardScaler as StandardScaler
from stream_clf.features.tfidf import TfidfTransformer as TfidfTransformer
