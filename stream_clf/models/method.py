"""A `Method` is the settings and the algorithm of a model, and a `Fitted` is its result."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import DTypeLike

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, require
from stream_clf.engine.plan import Plan, immediately
from stream_clf.errors import DataError
from stream_clf.models.overflow import LARGEST_VALUE
from stream_clf.models.profiling import InputProfile
from stream_clf.models.registry import entry_of
from stream_clf.models.settings import check_setting
from stream_clf.solvers.checkpoint import Checkpoint

T = TypeVar("T")


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def immutable(cls: type[T]) -> type[T]:
    """The dataclass decorator of methods and fitted values. Their arrays rule out `==`."""
    return dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)


@immutable
class Method:
    """The fields of a subclass are its settings, named as its estimator's parameters are."""

    # The types that a model file may hold of this method. The first is its usual `Fitted`.
    saves: ClassVar[tuple[type, ...]] = ()
    reads_once: ClassVar[bool] = False  # unless `rereads` says otherwise of some data
    memory_remedy: ClassVar[str] = "Use fewer features"
    largest_value: ClassVar[float] = LARGEST_VALUE  # rows with a larger one are refused

    def check_settings(self) -> None:
        """Raise ValueError for a setting that does not suit its type."""
        for setting in fields(self):
            name = f"{setting.name} of {self.title}"
            check_setting(name, getattr(self, setting.name), setting.type)

    def check(self, schema: Schema) -> None:
        """Refuse all that can be refused without reading a row."""
        self.check_settings()
        what = f"{self.title} with {schema.n_features:,} features"
        require(self.footprint(schema), what, self.memory_remedy)

    def footprint(self, schema: Schema) -> Footprint:
        return Footprint()

    def rereads(self, schema: Schema) -> bool:
        """Whether to keep chunks between passes."""
        return not self.reads_once

    def settled(self, schema: Schema) -> Plan[Self]:
        """The method with a value for each setting that is to be chosen from the data."""
        return immediately(self)

    def fit(self, schema: Schema, start: Any, checkpoint: Checkpoint) -> Plan[Any]:
        """The plan that gives a `Fitted`. `start` is an earlier one to go on from, or None."""
        raise NotImplementedError

    def whole_fit(self, schema: Schema, start: Any, checkpoint: Checkpoint) -> Plan[Any]:
        """`fit`, within all that its family of methods does to the rows and to the result."""
        return self.fit(schema, start, checkpoint)

    @property
    def title(self) -> str:
        return entry_of(type(self)).title

    def settings(self) -> dict[str, Any]:
        return dict(sorted(vars(self).items()))

    def chosen_settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        defaults: dict[str, Any] = {setting.name: setting.default for setting in fields(self)}
        return {
            name: value
            for name, value in self.settings().items()
            if not np.array_equal(value, defaults[name])
        }

    def updated(self, settings: Mapping[str, Any]) -> Self:
        """This method with some settings that a user typed, checked."""
        known = self.settings()
        for name, value in settings.items():
            if name not in known:
                raise ValueError(
                    f"{self.title} has no parameter {name!r}. Choose from {', '.join(known)}."
                )
            # People write max_iter=1e4.
            whole = type(known[name]) is int and isinstance(value, float) and value.is_integer()
            known[name] = int(value) if whole else value
        method = replace(self, **known)
        method.check_settings()
        return method

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self.chosen_settings().items())
        return f"{self.title}({', '.join(settings)})"


def array(
    *axes: str | int, dtype: type = np.float64, optional: bool = False, positive: bool = False
) -> Any:
    """Declare an array that kernels read. An axis not in `sizes` is set by its first use."""
    metadata = {"axes": axes, "dtype": dtype, "positive": positive}
    return field(default=None if optional else MISSING, metadata=metadata)


@immutable
class Fitted:
    """All that a fit has found, and what it needs to go on learning. A model file holds one.

    Kernels trust what they are given, so it checks its arrays when it is made.

    Attributes
    ----------
    method
        With the settings as they are now, which a user may have changed since the fit.
    schema
        Of the training data.
    n_passes
        The full reads that the latest fit took.
    extras
        Further attributes of the estimator: the `half_life_` of a stream, and any in its file.
    profile
        Of the training rows, for `drift`. That of a model's first part counts.
    """

    # The fields and properties that an estimator shows, beside those of the base classes.
    shown: ClassVar[Sequence[str]] = ()

    method: Any
    schema: Schema
    n_passes: int = 0
    extras: dict[str, Any] = field(default_factory=dict)
    profile: InputProfile | None = None

    def __post_init__(self) -> None:
        sizes: dict[Any, int] = self.sizes()
        for declared in fields(self):
            value, axes = getattr(self, declared.name), declared.metadata.get("axes")
            if axes is not None and value is not declared.default:
                sizes = dict(zip(axes, np.shape(value), strict=False)) | sizes
                shape = tuple(axis if isinstance(axis, int) else sizes.get(axis) for axis in axes)
                check_array(f"{declared.name}_", value, shape, declared.metadata["dtype"])
                if declared.metadata["positive"] and not (value > 0).all():
                    raise ValueError(f"{declared.name}_ must be positive.")

    @classmethod
    def shown_names(cls) -> list[str]:
        """The estimator has them with an underscore at the end."""
        return [name for base in reversed(cls.__mro__) for name in vars(base).get("shown", ())]

    def sizes(self) -> dict[str, int]:
        """The lengths of the axes that `array` names."""
        return {"features": self.schema.n_features}

    def verify(self) -> None:
        """Raise ValueError for values that no fit gives. It is slower, and run on loading."""


def require_weight(total: float, schema: Schema) -> None:
    if not total > 0:
        raise DataError(f"All sample weights are zero in {schema.origin}. Give some rows a weight.")


def check_part(name: str, fits: object) -> None:
    """Refuse a loaded or edited model, one part of which contradicts the others."""
    if not fits:
        raise ValueError(f"{name} does not fit the rest of the model.")


def check_array(name: str, value: object, shape: Sequence[object], *dtypes: DTypeLike) -> None:
    if not (isinstance(value, np.ndarray) and value.shape == shape and value.dtype in dtypes):
        kind = np.dtype(dtypes[0]).name
        raise ValueError(f"{name} must be an array of {kind} with the shape {shape}.")


def check_alike(name: str, value: object, template: object) -> None:
    """Require the types, shapes and plain values of a template, which may be a dataclass."""
    check_part(name, type(value) is type(template))
    if isinstance(template, np.ndarray):
        check_array(name, value, template.shape, template.dtype)
    elif is_dataclass(template):
        for part in fields(template):
            if getattr(value, part.name) is not None or part.default is not None:  # or optional
                check_alike(name, getattr(value, part.name), getattr(template, part.name))
    else:
        check_part(name, value == template)
