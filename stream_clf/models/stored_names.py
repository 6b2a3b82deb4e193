"""The names in model files that differ from those in the code. A renaming adds its line here."""

from typing import Any

_CLASSES = {"OnlineState": "Learner"}  # in the code: in files
_FIELDS = {"Learner": {"weights": "v", "weight_sums": "a"}}  # by stored class, likewise


def stored_name(kind: type) -> str:
    return _CLASSES.get(kind.__name__, kind.__name__)


def stored_field(stored_class: str, field: str) -> str:
    return _FIELDS.get(stored_class, {}).get(field, field)


def fields_in_code(stored_class: str, fields: dict[str, Any]) -> dict[str, Any]:
    names = {stored: field for field, stored in _FIELDS.get(stored_class, {}).items()}
    return {names.get(stored, stored): value for stored, value in fields.items()}
