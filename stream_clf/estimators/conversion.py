"""Conversion between estimators and the methods and fitted values that do their work.

An estimator keeps its `Fitted` under one hidden attribute, and shows the arrays of it as `coef_`
and the like. Users may assign to those, so they are read back whenever the model is used.
"""

from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from stream_clf.models.attributes import attributes_of, fields_from, schema_from
from stream_clf.models.method import Fitted
from stream_clf.models.one_pass.base import Unready
from stream_clf.models.registry import ENTRIES, address_of, entry_of

E = TypeVar("E")

_HELD = "_fitted_"


def method_of(estimator: Any) -> Any:
    """The `Method` with the estimator's parameters as they are now."""
    kind = entry_of(type(estimator)).method_class
    settings = {setting.name: getattr(estimator, setting.name) for setting in fields(kind)}
    wrapped = {name: fitted_of(v) for name, v in settings.items() if isinstance(v, BaseEstimator)}
    return kind(**settings | wrapped)


def fitted_of(estimator: Any) -> Any:
    """The `Fitted` with the estimator's parameters and attributes as they are now."""
    check_is_fitted(estimator)
    method, attributes = method_of(estimator), vars(estimator)
    held = attributes.get(_HELD)
    if held is None:
        raise NotFittedError(f"This {method.title} has attributes, but is not fitted. Call fit.")
    changes = fields_from(attributes, held)
    for name, value in changes.items():
        if isinstance(getattr(held, name), np.ndarray):
            changes[name] = np.asarray(value, getattr(held, name).dtype)
    if {"coef", "intercept"} <= changes.keys() and changes["intercept"].size == 1:
        changes["intercept"] = np.full(len(changes["coef"]), changes["intercept"].item())
    return replace(held, method=method, schema=schema_from(attributes, held.schema), **changes)


def is_ours(estimator: Any) -> bool:
    """Whether its class is a registered one. A user's subclass is not, as it may act otherwise."""
    address = address_of(type(estimator))
    return any(address in entry.addresses for entry in ENTRIES.values())


def ready_fitted_of(estimator: Any) -> Any:
    """`fitted_of`, for a model that must be able to predict."""
    fitted = fitted_of(estimator)
    if isinstance(fitted, Unready):
        raise fitted.refusal()
    return fitted


def set_fitted(estimator: E, fitted: Fitted) -> E:
    """Replace the estimator's fitted attributes by those of this fitted value."""
    return set_attributes(estimator, attributes_of(fitted) | {_HELD: fitted})


def set_attributes(estimator: E, fitted_attributes: dict[str, Any]) -> E:
    attributes = vars(estimator)
    for name in [name for name in attributes if name.endswith("_")]:
        del attributes[name]
    attributes.update(fitted_attributes)
    return estimator


def estimator_of(fitted: Fitted) -> Any:
    """A new estimator with the parameters and attributes of this fitted value."""
    settings = fitted.method.settings()
    wrapped = {name: estimator_of(v) for name, v in settings.items() if isinstance(v, Fitted)}
    return set_fitted(entry_of(type(fitted.method)).estimator_class(**settings | wrapped), fitted)
