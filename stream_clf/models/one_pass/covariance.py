"""What the methods that hold a covariance share."""

from typing import Any

from stream_clf.arguments import check_number
from stream_clf.data.schema import Schema
from stream_clf.models.method import immutable
from stream_clf.models.one_pass.base import OnePassMethod

SINGULAR = 1e-11  # an eigenvalue of a correlation matrix that rounding alone could have made
SWAMPING = 1e4  # shrinkage is meant to mute quiet columns, so only a gross mismatch is reported
_MOST_COMPARED_COLUMNS = 4000


@immutable
class CovarianceMethod(OnePassMethod):
    memory_remedy = (
        "A covariance grows with the square of the width. Use fewer features, or naive Bayes or "
        "logistic regression"
    )

    def why_too_slow(self, schema: Schema, holdout: float) -> str | None:
        if schema.n_features > _MOST_COMPARED_COLUMNS:
            return f"It would hold and invert a covariance of {schema.n_features:,} features."
        return None


def check_shrinkage(value: Any) -> None:
    if isinstance(value, str) and value != "oas":
        raise ValueError(f'shrinkage must be a number from 0 to 1, "oas" or None, not {value!r}.')
    if value not in (None, "oas"):
        check_number("shrinkage", value, most=1)
