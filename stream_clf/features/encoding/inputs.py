"""The kinds of column, by the role that a recipe's JSON names."""

from stream_clf.features.encoding.kinds.base import Input
from stream_clf.features.encoding.kinds.category import Category
from stream_clf.features.encoding.kinds.date import CALENDAR, Date
from stream_clf.features.encoding.kinds.number import Number
from stream_clf.features.encoding.kinds.text import Text
from stream_clf.features.encoding.kinds.vector import Vector

__all__ = ["CALENDAR", "KINDS", "Category", "Date", "Input", "Number", "Text", "Vector"]

KINDS: dict[str, type[Input]] = {kind.role: kind for kind in (Number, Category, Text, Date, Vector)}
