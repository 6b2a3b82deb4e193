"""What differs between databases. Each dialect is tested on its engine."""

import math
import sys

import sqlglot
from sqlglot import exp

from stream_clf.errors import DataError
from stream_clf.exporting.graph import SPACES
from stream_clf.kernels.rows import Array

_NUMBER_TYPES = "%int", "%integer", "bit", "decimal%", "double%", "float", "numeric", "real"
_ZONELESS_TYPES = "date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp without time zone"
_ISO = (
    "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    "([T ]([01][0-9]|2[0-3]):[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?)?$"
)


class Dialect:
    """Writes names, constants and the reading of raw columns. The defaults are DuckDB's."""

    name = "duckdb"
    most_columns = most_stages = most_name_bytes = sys.maxsize
    has_booleans = has_arrays = True
    double, text = "DOUBLE", "TEXT"
    least, greatest = "LEAST", "GREATEST"
    # Without these a database would copy each expression into all of its uses.
    first_hint, stage_end = "MATERIALIZED ", ""
    type_of = "TYPEOF({})"
    # Text that is equal only to the very same letters.
    comparable = '({}) COLLATE "C"'
    # A constant that a column is compared with, as it is with thousands of others.
    one_of_many = "{constant}"
    # A number that stops the query. It depends on a value, or it might be computed early.
    _error = "ERROR({} || CAST({} AS TEXT))"
    _replace, _first_group = "REGEXP_REPLACE({}, {}, {}, 'g')", r"\1"

    def __init__(self) -> None:
        self._generator = sqlglot.Dialect.get_or_raise(self.name).generator()

    def quoted(self, name: str) -> str:
        if not name:
            raise DataError("SQL has no empty names. Give the table and each column a name.")
        return self._generator.generate(exp.to_identifier(_without_nul(name), quoted=True))

    def folded(self, name: str) -> bytes:
        """Equal for names that the database cannot tell apart."""
        return name.encode().lower()

    def string(self, text: str) -> str:
        return self._generator.generate(exp.Literal.string(_without_nul(text)))

    def constant(self, number: float) -> str:
        """A bare 0.1 would be a DECIMAL, and a bare 2 would divide as an integer."""
        if math.isnan(number):
            return f"CAST(NULL AS {self.double})"
        text = repr(float(number))
        return text if "e" in text else f"{text}e0"

    def element(self, table: Array, index: str) -> str:
        """table[index], if the database `has_arrays`."""
        return f"(CAST('{table.tolist()}' AS DOUBLE[]))[CAST({index} AS INT) + 1]"

    def error(self, message: str, value: str) -> str:
        return self._error.format(self.string(message), value)

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS TEXT)"

    def trimmed(self, text: str) -> str:
        """A pattern is slow, so it is kept from text that begins and ends in plain letters."""
        ends = (f"ASCII({end}) BETWEEN 33 AND 126" for end in (text, f"RIGHT({text}, 1)"))
        spaces = "|".join(rf"\x{ord(s):02x}" if s.isascii() else s for s in SPACES)
        cut = self._replaced(text, f"^({spaces})+|({spaces})+$", "")
        return f"CASE WHEN {' AND '.join(ends)} THEN {text} ELSE {cut} END"

    def with_one_zero(self, text: str) -> str:
        """7.0 for 7.000"""
        cut = self._replaced(text, "^(-?[0-9]+[.]0)0+$", self._first_group)
        return f"CASE WHEN {text} LIKE '%00' THEN {cut} ELSE {text} END"

    def is_number(self, column: str) -> str:
        kind = f"LOWER({self.type_of.format(column)})"
        return "(" + " OR ".join(f"{kind} LIKE '{own}'" for own in _NUMBER_TYPES) + ")"

    def number(self, column: str, name: str) -> str:
        return f"NULLIF(CAST({column} AS {self.double}), CAST('NaN' AS {self.double}))"

    def seconds(self, column: str, name: str) -> str:
        """Text and nanoseconds have their fraction added apart, to round as in `predict`.

        Without a cast, DuckDB misjudges the range of a TIMESTAMP_MS's epoch, or the like, and
        drops branches of a tree.
        """

        def epoch(value: str, kind: str) -> str:
            return f"CAST(EXTRACT(EPOCH FROM CAST({value} AS {kind})) AS {self.double})"

        kind, text = f"LOWER({self.type_of.format(column)})", f"TRIM({self.as_text(column)})"
        cut = self._replaced(text, "[.][0-9]+", "")
        fraction = self._replaced(text, "^[^.]*([.][0-9]+)?.*$", r"0\1")
        # TIMESTAMP would drop a zone, and TIMESTAMPTZ would supply the session's.
        whole = (
            f"CASE WHEN {text} ~ '.*:.*[Z+-].*' THEN {epoch(cut, 'TIMESTAMPTZ')} "
            f"ELSE {epoch(cut, 'TIMESTAMP')} END"
        )
        value = f"{whole} + CAST({fraction} AS {self.double})"
        return (
            f"CASE WHEN {kind} = 'timestamp with time zone' THEN {epoch(column, 'TIMESTAMPTZ')} "
            f"WHEN {kind} IN {_ZONELESS_TYPES} "
            f"THEN {epoch(column, 'TIMESTAMP')} ELSE "
            + self._checked(text, f"{text} ~ '{_ISO}'", value, f"{name} is no ISO date")
            + " END"
        )

    def _replaced(self, text: str, pattern: str, new: str) -> str:
        return self._replace.format(text, self.string(pattern), self.string(new))

    def _checked(self, column: str, test: str, value: str, fault: str) -> str:
        """For a database that would make 0 or NULL of a cell that it cannot read."""
        return (
            f"CASE WHEN {test} THEN {value} WHEN LENGTH(TRIM({column})) > 0 "
            f"THEN {self.error(f'{fault}: ', column)} END"
        )


class Postgres(Dialect):
    name = "postgres"
    most_columns, most_name_bytes = 1664, 63
    double = "DOUBLE PRECISION"
    first_hint, stage_end = "", " OFFSET 0"
    type_of = "CAST(PG_TYPEOF({}) AS TEXT)"
    comparable = "{}"
    _error = "CAST({} || {} AS DOUBLE PRECISION)"

    def folded(self, name: str) -> bytes:
        return name.encode()[: self.most_name_bytes]

    def constant(self, number: float) -> str:
        text = super().constant(number)
        return text if math.isnan(number) else f"CAST({text} AS {self.double})"

    def element(self, table: Array, index: str) -> str:
        """The text of an array would not translate to other dialects."""
        numbers = ", ".join(map(super().constant, table))
        return f"(CAST(ARRAY[{numbers}] AS {self.double}[]))[CAST({index} AS INT) + 1]"


class Sqlite(Dialect):
    name = "sqlite"
    most_columns = 2000
    has_booleans = has_arrays = False
    least, greatest = "MIN", "MAX"
    first_hint, stage_end = "", " LIMIT -1 OFFSET 0"
    comparable = "{}"
    # SQLite would seek a plain constant among all the others, in quadratic time.
    one_of_many = "IFNULL({constant}, {column})"
    _error = "JSON_EXTRACT(0, {} || {})"

    def trimmed(self, text: str) -> str:
        cut = f"TRIM({text}, CHAR({', '.join(str(ord(space)) for space in SPACES)}))"
        return f"CASE WHEN {text} GLOB '[!-~]*[!-~]' THEN {text} ELSE {cut} END"

    def with_one_zero(self, text: str) -> str:
        cut = f"RTRIM({text}, '0')"
        is_whole = f"{text} LIKE '%00' AND LTRIM({cut}, '-0123456789') = '.'"
        return f"CASE WHEN {is_whole} THEN {cut} || '0' ELSE {text} END"

    def number(self, column: str, name: str) -> str:
        test = f"CAST({column} AS NUMERIC) = {column}"
        return self._checked(column, test, f"CAST({column} AS REAL)", f"{name} is no number")

    def seconds(self, column: str, name: str) -> str:
        """STRFTIME would round the fraction to milliseconds."""
        point = f"INSTR({column} || '.', '.')"
        before, rest = f"SUBSTR({column}, 1, {point} - 1)", f"SUBSTR({column}, {point})"
        whole = f"STRFTIME('%s', {before} || LTRIM({rest}, '.0123456789'))"
        test = f"{column} LIKE '____-__-__%' AND JULIANDAY({column}) + {whole} IS NOT NULL"
        value = f"{whole} + CAST('0' || {rest} AS REAL)"
        return self._checked(column, test, value, f"{name} is no ISO date")


class Mysql(Dialect):
    name = "mysql"
    most_columns, most_stages, most_name_bytes = 4096, 62, 255
    has_booleans = has_arrays = False
    text = "BINARY"
    first_hint, stage_end = "", f" LIMIT {2**64 - 1}"
    type_of = "JSON_TYPE(JSON_EXTRACT(JSON_ARRAY({}), '$[0]'))"
    comparable = "CAST({} AS BINARY)"
    _error = "LENGTH(UUID_TO_BIN(CONCAT({}, {})))"
    _replace, _first_group = "REGEXP_REPLACE({}, {}, {})", "$1"

    def quoted(self, name: str) -> str:
        if any(ord(letter) > 0xFFFF for letter in name):
            raise DataError(f"MySQL has no emoji or the like in names, as in {name!r}. Rename it.")
        return super().quoted(name)

    def folded(self, name: str) -> bytes:
        return name.lower().encode()

    def string(self, text: str) -> str:
        """Hexadecimal digits mean the same in every `sql_mode` and character set."""
        if text.isascii() and text.isprintable() and "\\" not in text:
            return super().string(text)
        return f"_utf8mb4 X'{_without_nul(text).encode().hex()}'"

    def as_text(self, column: str) -> str:
        text = f"CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin"
        # The text of a BIT is a raw byte. The first test saves time on columns of text.
        is_bit = f"CHARSET({column}) = 'binary' AND {self.type_of.format(column)} = 'BIT'"
        return f"IF({is_bit}, CAST({column} AS UNSIGNED), {text})"

    def number(self, column: str, name: str) -> str:
        form = "^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)? *$"
        # A coercibility of 5 is for numbers and times. 01:00:00 would be cast to 10,000.
        is_time = f"{column} LIKE '%:%' OR {column} LIKE '____-__-__'"
        test = f"COERCIBILITY({column}) = 5 AND NOT ({is_time}) OR {column} REGEXP '{form}'"
        return self._checked(column, test, f"CAST({column} AS DOUBLE)", f"{name} is no number")

    def seconds(self, column: str, name: str) -> str:
        """UNIX_TIMESTAMP would apply the session's time zone, and give 0 before 1970."""
        value = f"TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {column}) / 1e6"
        form = "^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:]+([.][0-9]{1,6}0*)?)?$"
        test = f"CAST({column} AS CHAR) REGEXP '{form}' AND {value} IS NOT NULL"
        fault = f"{name} is no ISO date without a zone or nanoseconds"
        return self._checked(column, test, value, fault)


def dialect_named(name: str) -> Dialect:
    kinds = {kind.name: kind for kind in (Dialect, Mysql, Postgres, Sqlite)}
    kind = (kinds | {"postgresql": Postgres}).get(name.lower())
    if kind is None:
        raise ValueError(
            f"There is no export to {name!r}. Use duckdb, mysql, postgres or sqlite. For another "
            "database, export to postgres, translate the query with sqlglot.transpile(query, "
            "read='postgres', write=NAME), and compare its answers with those of predict."
        )
    return kind()


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise DataError(f"SQL cannot hold the NUL character in {text!r}. Fit on data without it.")
    return text
