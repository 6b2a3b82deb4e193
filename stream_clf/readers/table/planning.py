"""From options, tables and an earlier recipe, to what must be read from each table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stream_clf.data.columns import Columns
from stream_clf.data.recipe import TABLE
from stream_clf.errors import DataError
from stream_clf.features.encoding.inputs import Number, Text
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.readers.options import Column, ReadOptions, flag, options_taking
from stream_clf.readers.table.base import Request, Table
from stream_clf.readers.table.names import ColumnFinder, folded

_ROLES = {"numeric": "number", "categorical": "category", "text": "text", "date": "date"}
_SPLIT_BY = "time", "group"
_NAMING = options_taking("COLUMN", "COLUMNS", "A:B")
_UNSPACED_NGRAMS = 1, 3  # most words of Chinese and Japanese are no longer


def declared_roles(
    table: Table, options: ReadOptions
) -> tuple[dict[str, str | None], str | None, str | None]:
    """The features of a training table with their roles, its label and its weight.

    A role of None is left to inference. A kept column, the time and the group are no features,
    unless they have a role too.
    """
    finder, given = ColumnFinder(table), dict[int, str]()
    for option in ("label", "weight", "drop", *_ROLES):
        for position in _positions(finder, options, option):
            if given.setdefault(position, option) != option:
                raise DataError(
                    f"Column {table.names[position]!r} is named by both {flag(given[position])} "
                    f"and {flag(option)}. Choose one."
                )
    kept = [p for option in ("keep", *_SPLIT_BY) for p in _positions(finder, options, option)]
    if ignores_index(table, options):
        kept.append(0)
    features: dict[str, str | None] = {}
    for position, name in enumerate(table.names):
        if given.get(position) in _ROLES:
            features[name] = _ROLES[given[position]]
        elif position not in given and position not in kept:
            features[name] = "category" if position in table.categories else None
    names = {option: table.names[position] for position, option in given.items()}
    return features, names.get("label"), names.get("weight")


def ignores_index(table: Table, options: ReadOptions) -> bool:
    """Whether a CSV file begins with a saved index, to which no option gives a role."""
    if not table.has_index:
        return False
    finder = ColumnFinder(table)
    return not any(0 in _positions(finder, options, option) for option in _NAMING)


def declared_splits(table: Table, options: ReadOptions) -> dict[str, str]:
    """The columns of the time and the group, where they are given."""
    finder = ColumnFinder(table)
    found = {option: p for option in _SPLIT_BY for p in _positions(finder, options, option)}
    for option, position in found.items():
        if position in _positions(finder, options, "label"):
            raise DataError(
                f"Column {table.names[position]!r} is named by both {flag('label')} and "
                f"{flag(option)}. Choose one."
            )
    return {option: table.names[position] for option, position in found.items()}


def declared_crosses(table: Table, options: ReadOptions) -> dict[str, list[str]]:
    """The two columns of each cross, by its name."""
    finder = ColumnFinder(table)
    pairs = [[table.names[finder.require(c, "cross")] for c in pair] for pair in options.cross]
    answers = {table.names[p] for o in ("label", "weight") for p in _positions(finder, options, o)}
    for first, second in pairs:
        if first == second or {first, second} & answers or f"{first}:{second}" in table.names:
            raise DataError(
                f"{flag('cross')} cannot pair {first!r} and {second!r}. Name two columns other "
                "than the label and the weight, whose joined name is not that of a third."
            )
    return {":".join(pair): pair for pair in pairs}


def text_rules(options: ReadOptions) -> Text:
    """How the texts of a new recipe are cut into terms."""
    return Text(
        "",
        ngrams=options.ngrams or 1,
        composed=True,
        char_ngrams=list(options.char_ngrams or ()),
        unspaced_ngrams=list(_UNSPACED_NGRAMS) if options.char_ngrams is None else [],
    )


def _named_by(options: ReadOptions, option: str) -> Sequence[Column]:
    if option == "cross":
        return [column for pair in options.cross for column in pair]
    value = getattr(options, option)
    return [] if value is None else value if isinstance(value, tuple) else [value]


def _positions(finder: ColumnFinder, options: ReadOptions, option: str) -> list[int]:
    return [finder.require(column, option) for column in _named_by(options, option)]


def expected_names(options: ReadOptions, recipe: Recipe | None) -> list[str]:
    """Names that would show a row to be the header."""
    if recipe is not None and recipe.named:
        return recipe.sources
    columns = [column for option in _NAMING for column in _named_by(options, option)]
    return [column for column in columns if isinstance(column, str) and not column.isdecimal()]


def wanted_columns(options: ReadOptions, recipe: Recipe | None) -> set[str]:
    """The folded names, and the positions as text, that an option or the recipe asks for."""
    named = [column for option in _NAMING for column in _named_by(options, option)]
    return {folded(str(name)) for name in [*named, *(recipe.columns if recipe else ())]}


def recipe_of(like: Columns, options: ReadOptions) -> Recipe:
    """The recipe of earlier data. Arrays have none, and count as a table of complete numbers."""
    if like.recipe is None:
        names = like.feature_names or [f"x{column}" for column in range(like.n_features)]
        inputs = [Number(name, None) for name in names]
        return Recipe(list(inputs), names, like.feature_names is not None, divide=options.divide)
    if like.recipe.kind != TABLE:
        raise DataError(
            f"This is a table, and the earlier data ({with_option_names('--like')}) was read as "
            f"{like.recipe.kind!r}. Pass files of that format, or if this is one, name "
            f"it with {with_option_names('--format')}."
        )
    return Recipe.from_json(like.recipe.to_json())


def plain_numbers(table: Table, numbers: Sequence[Number]) -> frozenset[str]:
    """The columns that a CSV parser may read as numbers by itself, with the mark of the file."""
    return frozenset(c.name for c in numbers if not c.unit and (table.decimal or c.decimal != ","))


def request_for(
    table: Table, recipe: Recipe, options: ReadOptions, labelled: bool, training: bool
) -> tuple[Request, str | None, str | None]:
    """What to read from a table for a recipe, and the names of the label and weight in it."""
    finder = ColumnFinder(table)
    kept = {table.names[position]: position for position in _positions(finder, options, "keep")}
    numeric = plain_numbers(table, recipe.numbers)
    numeric -= {recipe.group}  # as a float, a long id would lose digits
    request = Request({}, kept, numeric, crosses=recipe.crosses, decimal=options.decimal)
    if training:  # the recipe has taken the options in, and all its columns must be there
        names = [*recipe.sources, *recipe.split_by, *filter(None, [recipe.label, recipe.weight])]
        columns = finder.matched(recipe.columns, recipe.named, names)
        return replace(request, columns=columns), recipe.label, recipe.weight
    chosen = {
        option: finder.require(column, option)
        for option in ("label", "weight")
        for column in _named_by(options, option)
        if labelled or finder.find(column) is not None
    }
    dropped = [position for position in map(finder.find, options.drop) if position is not None]
    own = {"label": recipe.label, "weight": recipe.weight}
    optional = [name for name in own.values() if name is not None]
    extra = {*kept.values(), *dropped, *(p for option, p in chosen.items() if own[option] is None)}
    stated = [(name, chosen[option]) for option, name in own.items() if name and option in chosen]
    needed = recipe.sources
    spare = [name for name in recipe.split_by if name not in needed]  # to predict needs none
    columns = finder.matched(recipe.columns, recipe.named, needed, optional, extra, stated, spare)
    for option, position in chosen.items():
        name = own[option] = own[option] or f"({option})"
        columns[name] = position
    _check_agreement(finder, recipe, options, columns)
    if not labelled:
        columns = {name: p for name, p in columns.items() if name in needed}
    label, weight = (name if name in columns else None for name in own.values())
    return replace(request, columns=columns), label, weight


def _check_agreement(
    finder: ColumnFinder, recipe: Recipe, options: ReadOptions, columns: Mapping[str, int]
) -> None:
    """Options may repeat what a recipe says, as in a command that is run each day."""
    roles = {columns[c.name]: c.role for c in recipe.inputs if c.name in columns}
    crossed = [[columns[name] for name in pair] for pair in recipe.crosses.values()]
    texts, asked = Text.among(recipe.inputs), text_rules(options)
    agrees = {
        "hash_bits": options.hash_bits in (None, recipe.hash_bits)
        or {*roles.values()} <= {"number", "date"},
        "cross": all(list(map(finder.find, pair)) in crossed for pair in options.cross),
        "multilabel": options.multilabel in (None, recipe.multilabel) or recipe.label is None,
        "label_separator": options.label_separator in (None, recipe.label_separator)
        or recipe.label is None,
        "divide": options.divide in (None, recipe.divide),
        "ngrams": all(options.ngrams in (None, text.ngrams) for text in texts),
        "char_ngrams": options.char_ngrams is None
        or all(
            (text.char_ngrams, text.unspaced_ngrams) == (asked.char_ngrams, asked.unspaced_ngrams)
            for text in texts
        ),
    }
    for option in ("label", "weight", "drop", *_ROLES):
        positions = map(finder.find, _named_by(options, option))
        agrees[option] = all(roles[p] == _ROLES.get(option) for p in positions if p in roles)
    for option in _SPLIT_BY:
        own = getattr(recipe, option)
        agrees[option] = all(
            own is not None and finder.find(column) in (None, columns.get(own, finder.find(own)))
            for column in _named_by(options, option)
        )
    for option, agreed in agrees.items():
        if not agreed:
            raise DataError(
                f"{flag(option)} contradicts the recipe of the earlier data, by which "
                f"{finder.table.origin} is read. Leave the option out, or train anew."
            )
