"""How a file's format is recognised: those that are read, and how to convert the others.

The command line's help lists the formats, so this module imports no reader until one is needed.
"""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.readers.options import ReadOptions, flag, options_of

if TYPE_CHECKING:
    from stream_clf.data.schema import Columns
    from stream_clf.readers.base import Reader
    from stream_clf.readers.rawfile import RawFile


class Format(NamedTuple):
    """A `Reader` subclass, or its "module:name" in this package, and the options that it obeys.

    `magic` is a pattern that the first bytes of such a file match. A format of `lines` is read
    as it arrives.
    """

    reader: type[Reader] | str
    extensions: tuple[str, ...]
    options: Collection[str] = ()
    magic: bytes | None = None
    lines: bool = False


_TABLE, _DENSE = options_of("table"), options_of("dense")
_LINES, _CSV = options_of("table", "encoded"), options_of("table", "encoded", "csv")
_SVMLIGHT, _VW = options_of("sparse", "encoded", "svmlight"), options_of("sparse", "encoded", "vw")
_SPARSE, _ARROW = "sparse.reader:SparseReader", "table.arrow:ArrowReader"
_IDX_MAGIC = rb"\x00\x00[\x08\x09\x0b-\x0e][\x01-\x08]"
_ARROW_MAGIC = rb"ARROW1\x00\x00|\xff{4}[\x00-\xff]{3}\x00"

# A new format is one more entry here.
FORMATS = {
    "csv": Format("table.csv.reader:CsvReader", ("csv",), _CSV, lines=True),
    "tsv": Format("table.csv.reader:CsvReader", ("tsv", "tab"), _CSV, lines=True),
    "parquet": Format(_ARROW, ("parquet", "pq"), _TABLE, rb"PAR1[\0-\x1f]"),
    "svmlight": Format(_SPARSE, ("svm", "svmlight", "libsvm"), _SVMLIGHT, lines=True),
    "vw": Format(_SPARSE, ("vw",), _VW, lines=True),
    "idx": Format("arrays:ArrayReader", ("idx",), _DENSE, _IDX_MAGIC),
    "npy": Format("arrays:ArrayReader", ("npy",), _DENSE, rb"\x93NUMPY"),
    "arrow": Format(_ARROW, ("arrow", "arrows", "feather", "ipc"), _TABLE, _ARROW_MAGIC),
    "jsonl": Format("table.json_lines:JsonReader", ("jsonl", "ndjson"), _LINES, lines=True),
    "fasttext": Format("table.fasttext:FastTextReader", ("fasttext",), _LINES, lines=True),
    "frame": Format("table.frames:FrameReader", (), _TABLE),
}
FASTTEXT_LABEL = "__label__"  # what a label begins with, and the name of their column

_EXTENSION = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|bz2|xz|zst|zstd))?$")
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_ONLY_LABELS = re.compile(rf"\s*{_NUMBER}(?:,{_NUMBER})*\s*(?:#.*)?$")
_SVMLIGHT_LINE = re.compile(
    r"\s*(?:[^\s:|;\"]+\s+)?(?:qid|-?\d+):[^\s,;:]*(?:\s+[^\s:,;]+:|\s*#|\s*$)"
)
_VOWPAL_LINE = re.compile(rf"\s*(?:(?:{_NUMBER}\s+){{1,3}}[^\s|,]*|'[^\s|]*\s*)?\|")
_JSON_LINE = re.compile(r'\s*\{\s*("([^"\\]|\\.)*"\s*:|\}\s*$)')
_FASTTEXT_LINE = re.compile(rf"(^|\s){FASTTEXT_LABEL}[^\s,]+(\s|$)")
_HEAD_BYTES, _HEAD_LINES, _HEAD_COLUMNS = 2**16, 50, 400


def format_names() -> list[str]:
    return [name for name, entry in FORMATS.items() if entry.extensions]


def reader_for(
    source: object,
    files: Sequence[RawFile],
    options: ReadOptions,
    labelled: bool,
    like: Columns | None,
) -> Reader:
    """The reader of the files' format. If there are no files, the source is a frame."""
    name = format_of(files, options, like) if files else "frame"
    check_options(name, files, options)
    if like and like.recipe and like.recipe.steps:
        raise DataError(
            f"The earlier rows went through {like.recipe.step_names}, which reading a file cannot "
            "repeat. Read it like the untransformed data and apply the same fitted steps, or fit "
            "and save the steps with the model as a Pipeline."
        )
    named = FORMATS[name].reader
    reader = pkgutil.resolve_name(f"{__package__}.{named}") if isinstance(named, str) else named
    made = reader(name, files, options, like, None if files else source, labelled)
    made.notes += [note for file in files for note in file.notes]
    made.warnings += [warning for file in files for warning in file.warnings]
    if "label" not in FORMATS[name].options and (keys := varying_keys(files)):
        made.warnings.append(
            f"The folders named {keys[0]}=... give no column, since {name} files have no named "
            "columns. To learn from it, write it into the rows."
        )
    return made


def check_options(name: str, files: Sequence[RawFile], options: ReadOptions) -> None:
    for option in options.given():
        if option != "format" and option not in FORMATS[name].options:
            where = f"{files[0].name}, which is read as {name}" if files else "frames"
            raise DataError(
                f"{flag(option)} does not apply to {where}. Leave it out, or name another format "
                f"with {with_option_names('--format')}."
            )


def varying_keys(files: Sequence[RawFile]) -> list[str]:
    """The keys of `key=value` folders whose value is not the same for all the files."""
    paths = [file.partitions for file in files]
    keys = dict.fromkeys(key for path in paths for key in path)
    return [key for key in keys if len({path.get(key) for path in paths}) > 1]


def format_of(files: Sequence[RawFile], options: ReadOptions, like: Columns | None = None) -> str:
    """The format that is asked for, else that of the extension, else that of the content."""
    name, first = named_format(files, options), files[0]
    # fastText lines are often named .csv or .tsv, but a table may have such labels too.
    unsure = name == "csv" or (name == "tsv" and options.label is None)
    if name and (options.format or not unsure or first.pipe or not first.location.is_local):
        return name
    recipe = like.recipe if like else None
    may_be_fasttext = recipe is None or recipe.may_be_fasttext
    if name:
        is_fasttext = may_be_fasttext and _is_fasttext(first.head().decode(errors="replace"))
        return "fasttext" if is_fasttext else name
    name = format_by_head(_first_head(files, options.encoding), options.encoding, may_be_fasttext)
    # Without their labels, fastText lines are any text.
    of_fasttext = recipe is not None and recipe.label == FASTTEXT_LABEL
    return "fasttext" if of_fasttext and FORMATS[name].lines and name != "jsonl" else name


def named_format(files: Sequence[RawFile], options: ReadOptions) -> str | None:
    if options.format is not None:
        name = options.format
        if name not in format_names():
            name = format_by_extension(f".{name}") or ""
        if not name:
            names = ", ".join(format_names())
            raise ValueError(f"format must be one of {names}, not {options.format!r}.")
        return name
    named = {format_by_extension(file.name): file.name for file in files}
    named.pop(None, None)
    if len(named) > 1:
        first, second, *_ = named.values()
        raise DataError(
            f"{first} and {second} are of different formats. Convert one, and add the other with "
            f"{with_option_names('--append')}."
        )
    return next(iter(named), None)


def format_by_first_line(files: Sequence[RawFile], options: ReadOptions) -> str:
    """A guess that reads only one line of a pipe. It is certain only of text against binary."""
    if name := named_format(files, options):
        return name
    with files[0].open() as stream:
        line = stream.readline(_HEAD_BYTES)
    return format_by_head(line, options.encoding)


def format_by_head(head: bytes, encoding: str | None = None, may_be_fasttext: bool = True) -> str:
    for name, entry in FORMATS.items():
        if entry.magic and re.match(entry.magic, head):
            return name
    text = head.decode(encoding or "utf-8", "replace").lstrip("\ufeff")
    if _JSON_LINE.match(text):
        return "jsonl"
    if may_be_fasttext and _is_fasttext(text):
        return "fasttext"
    lines = [line[:_HEAD_COLUMNS] for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.lstrip().startswith("#")][:_HEAD_LINES]
    with_features = [line for line in lines if not _ONLY_LABELS.match(line)]
    n_svmlight = sum(bool(_SVMLIGHT_LINE.match(line)) for line in with_features)
    # Half are enough, so that a malformed line is reported as one.
    if with_features and 2 * n_svmlight >= len(with_features):
        return "svmlight"
    if lines and all(map(_VOWPAL_LINE.match, lines[:2])):
        return "vw"
    return "tsv" if lines and all("\t" in line for line in lines[:-1] or lines) else "csv"


def format_by_extension(name: str) -> str | None:
    extension = match[1] if (match := _EXTENSION.search(name.lower())) else None
    return next((key for key, entry in FORMATS.items() if extension in entry.extensions), None)


def _first_head(files: Sequence[RawFile], encoding: str | None) -> bytes:
    for file in files:
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
        if head.decode(encoding or "utf-8", "replace").lstrip("\ufeff").strip():
            return head
    raise DataError(f"{files[0].name} is empty. Check the step that wrote it.")


def _is_fasttext(text: str) -> bool:
    first = [line for line in text.splitlines() if line.strip()][:_HEAD_LINES]
    return 2 * sum(bool(_FASTTEXT_LINE.search(line)) for line in first) >= max(len(first), 1)


ZIP, TAR = rb"PK(\x03\x04|\x05\x06)", rb".{257}ustar(\x0000|  \x00)"
_TEXT = rb"(\xef\xbb\xbf)?\s*+"
_UNPACK = "Unpack it, and name its files."
_IN_PANDAS = "{} it in Python: pandas.{}.to_parquet('data.parquet')."
_EXCEL = _IN_PANDAS.format("Save the sheet as CSV, or convert", "read_excel(path)")
_PICKLE = _IN_PANDAS.format("If you trust it, convert", "read_pickle(path)")
_NO_ROWS = "Name a file of rows."
_WRITE = "{}, and pass its arrays to stream_clf.write_dataset."
_MARKUP = (
    "If a download gave a web page, fetch the file itself. Otherwise read its table with "
    "pandas.read_xml or pandas.read_html, and save that with to_parquet."
)
_ARFF = _TEXT + rb"(%[^\n]*+\s*+)*+(?i:@relation)\s"
_JSON = _TEXT + rb'(\[\s*+[\[{]|\{[ \t]*+[\r\n]|\{"[^"]*+": ?\{"0":(?![^\n]*+\n\s*+\{))'
# By the pattern of their first bytes: the formats that a call of pandas reads, and then all.
_OF_PANDAS = {
    _ARFF: ("an ARFF file", "DataFrame(scipy.io.arff.loadarff(path)[0])"),
    _JSON: (
        "one JSON document, and not JSON Lines with an object on each line",
        "read_json(path, dtype=False, precise_float=True)",
    ),
    rb"ORC.{0,200}\x00": ("an ORC file", "read_orc(path)"),
    rb"FEA1.{0,200}\x00": ("a Feather file of version 1", "read_feather(path)"),
    rb"SQLite format 3\x00": (
        "an SQLite database",
        "read_sql('select * from my_table', sqlite3.connect(path))",
    ),
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\x00": ("a Stata file", "read_stata(path)"),
    rb"\$FL[23]@": ("an SPSS file", "read_spss(path)"),
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": (
        "a SAS file",
        "read_sas(path, encoding='latin-1')",
    ),
}
_UNREAD = {
    **{key: (what, _IN_PANDAS.format("Convert", call)) for key, (what, call) in _OF_PANDAS.items()},
    rb"PK\x03\x04.{26}header\.json": ("a model file or a checkpoint", _NO_ROWS),
    rb"\xd0\xcf\x11\xe0": ("an Excel workbook or another Office file", _EXCEL),
    _TEXT + rb"(?i:<\?xml|<!doctype html|<html)": ("XML or HTML", _MARKUP),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the data with `git lfs pull`."),
    rb"%%MatrixMarket": ("a Matrix Market file", _WRITE.format("Read it with scipy.io.mmread")),
    rb"Obj\x01": ("an Avro file", "Convert it: polars.read_avro(path).write_parquet(new_path)."),
    rb"\x89HDF": ("an HDF5 file", _WRITE.format("Open it with h5py")),
    rb"MATLAB \d\.\d MAT": (
        "a MATLAB file",
        _WRITE.format("Open it with scipy.io.loadmat or h5py"),
    ),
    rb".{8}DUCK.\x00": ("a DuckDB database", "Export a table: COPY my_table TO 'data.parquet'."),
    rb"\x80[\x02-\x05]": ("a pickle, which can run any code", _PICKLE),
    rb"(RDX[23]\n)?X\n\x00\x00\x00": ("an R data file", "Save its table in R with write.csv."),
    rb"%PDF-|\x89PNG|\xff\xd8\xff|GIF8[79]a": ("a PDF file or a picture", _NO_ROWS),
    rb"7z\xbc\xaf": ("a 7z archive", _UNPACK),
    rb"Rar!\x1a": ("a RAR archive", _UNPACK),
    rb"\x04\x22\x4d\x18": ("compressed with LZ4", "Unpack it with `lz4 -d`."),
    rb"\xff\x06\x00\x00sNaPpY|\x1f\x9d": ("compressed with Snappy or `compress`", _UNPACK),
}
# These are zip archives, which only a name tells apart: their own, or that of a member.
_OFFICE = r".*/(\[Content_Types\]\.xml|META-INF/manifest\.xml)"
_ZIPPED = {
    r".*\.npz": (
        "a zip archive of NumPy's",
        _WRITE.format("Load it with numpy.load or scipy.sparse.load_npz"),
    ),
    _OFFICE: ("an Excel workbook or another office document", _EXCEL),
    r".*/data\.pkl": ("an archive of pickles, which can run any code", _NO_ROWS),
    r".*/zarr\.json": ("an archive of a store", _UNPACK),
}
_BY_SPARK = "Export it in Spark: spark.read{}.load(path).write.parquet(new_path)."
# Only the log of such a table tells which of its files hold its rows.
LOGS = {
    "_delta_log": (
        "a Delta Lake table",
        "Export it in Python: pyarrow.dataset.write_dataset(deltalake.DeltaTable(path)"
        ".to_pyarrow_dataset(), new_path, format='parquet').",
    ),
    ".hoodie": ("a Hudi table", _BY_SPARK.format(".format('hudi')")),
    "_spark_metadata": ("the output of a Spark stream", _BY_SPARK.format(".format(its_format)")),
    "metadata": ("an Iceberg table", _BY_SPARK.format(".format('iceberg')")),
}
_ICEBERG_LOG = re.compile(r"(v\d+|\d+-[\da-f-]+)(\.gz)?\.metadata\.json(\.gz)?")


def begins(head: bytes, pattern: bytes) -> bool:
    return re.match(pattern, head, re.DOTALL) is not None


def is_archive(head: bytes) -> bool:
    return begins(head, ZIP) or begins(head, TAR)


def check_content(name: str, head: bytes) -> None:
    for pattern, (what, remedy) in _UNREAD.items():
        if begins(head, pattern):
            raise DataError(f"{name} is {what}. {remedy}")


def check_archive(name: str, members: list[str]) -> None:
    paths = [name.lower(), *(f"/{member}" for member in members if not member.endswith(".npz"))]
    for pattern, (what, remedy) in _ZIPPED.items():
        if any(map(re.compile(pattern).fullmatch, paths)):
            raise DataError(f"{name} is {what}. {remedy}")
    for member in members:
        *folders, last = member.split("/")
        for log in LOGS.keys() & folders:
            if is_log_entry(log, last):
                raise logged_table(f"A folder in {name}", log)


def is_log_entry(log: str, name: str) -> bool:
    """Any folder may be called metadata, so there only the names that Iceberg writes count."""
    return log != "metadata" or _ICEBERG_LOG.fullmatch(name) is not None


def logged_table(name: str, log: str) -> DataError:
    what, remedy = LOGS[log]
    return DataError(f"{name} is {what}, whose files may hold deleted or unfinished rows. {remedy}")
