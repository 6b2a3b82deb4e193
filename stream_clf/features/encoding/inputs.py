"""The inputs of a recipe: what one column of a table is, and the features that it makes."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

CALENDAR = {"month": range(1, 13), "weekday": range(7), "hour": range(24)}  # Monday is 0


@dataclass(frozen=True)
class Number:
    """`mean` stands in for a missing value, which without a mean is an error.

    Where training had numbers as text, `decimal` is their mark if that could be in doubt, and
    `unit` is their currency or percent sign.
    """

    role: ClassVar[Literal["number"]] = "number"
    name: str
    mean: float | None
    indicator: bool = False
    decimal: str | None = None
    unit: str = ""

    @property
    def width(self) -> int:
        return 1 + self.indicator

    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name}_missing"][: self.width]


@dataclass(frozen=True)
class Category:
    """A column for each level, and one for all others if `pooled`. Hashed, it has no levels.

    If it is the `cross` of two columns, its levels are pairs of theirs.
    """

    role: ClassVar[Literal["category"]] = "category"
    name: str
    levels: list[str] = field(default_factory=list)
    pooled: bool = False
    commonest: int = 0
    cross: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.levels) + self.pooled

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in [*self.levels, "(other)"][: self.width]]


@dataclass(frozen=True)
class Text:
    """A column of counts for each term of the vocabulary. Hashed, it has no vocabulary.

    Attributes
    ----------
    ngrams
        The most words in a term.
    composed
        Whether words keep their combining marks, and are normalised (NFC).
    char_ngrams
        The fewest and the most characters in a term, if the terms are not words.
    unspaced_ngrams
        The same, for only the scripts that have no spaces between words.
    """

    role: ClassVar[Literal["text"]] = "text"
    name: str
    vocabulary: list[str] = field(default_factory=list)
    ngrams: int = 1
    composed: bool = False
    char_ngrams: list[int] = field(default_factory=list)
    unspaced_ngrams: list[int] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{term}" for term in self.vocabulary]


@dataclass(frozen=True)
class Date:
    """A trend, `(seconds since 1970 - origin) / unit`, and a column for each listed level in UTC.

    `mean` stands in for a missing trend. `commonest` is a position among the levels of each part.
    """

    role: ClassVar[Literal["date"]] = "date"
    name: str
    origin: float
    unit: float
    mean: float
    indicator: bool = False
    month: list[int] = field(default_factory=list)
    weekday: list[int] = field(default_factory=list)
    hour: list[int] = field(default_factory=list)
    commonest: dict[str, int] = field(default_factory=dict)

    @property
    def parts(self) -> dict[str, list[int]]:
        """The levels of each part of the calendar that has any."""
        return {part: levels for part in CALENDAR if (levels := getattr(self, part))}

    @property
    def pieces(self) -> list[Number | Category]:
        """Inputs that would have the same features."""
        categories = (
            Category(f"{self.name}:{part}", [*map(str, levels)], False, self.commonest.get(part, 0))
            for part, levels in self.parts.items()
        )
        return [Number(self.name, self.mean, self.indicator), *categories]

    @property
    def width(self) -> int:
        return 1 + self.indicator + sum(map(len, self.parts.values()))

    def feature_names(self) -> list[str]:
        return [name for piece in self.pieces for name in piece.feature_names()]


@dataclass(frozen=True)
class Vector:
    """A column whose cells each hold `size` numbers. Most of a `sparse` one's are 0."""

    role: ClassVar[Literal["vector"]] = "vector"
    name: str
    size: int
    sparse: bool = False

    @property
    def width(self) -> int:
        return self.size

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{position}]" for position in range(self.size)]


Input: TypeAlias = Number | Category | Text | Date | Vector
