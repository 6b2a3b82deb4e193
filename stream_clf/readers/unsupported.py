"""Formats that are not read, known by their first bytes, and how to convert each."""

import re

from stream_clf.errors import DataError

ZIP, TAR = rb"PK(\x03\x04|\x05\x06)", rb".{257}ustar(\x0000|  \x00)"
_TEXT = rb"(\xef\xbb\xbf)?\s*+"
_UNPACK = "Unpack it, and name its files."


def _with_pandas(call: str, verb: str = "Convert") -> str:
    return f"{verb} it in Python: {call}.to_parquet('data.parquet')."


_EXCEL = _with_pandas("pandas.read_excel(path)", "Save the sheet as CSV, or convert")
_FORMATS = {
    rb"PK\x03\x04.{26}header\.json": ("a model file or a checkpoint", "Name a file of rows."),
    rb"\xd0\xcf\x11\xe0": ("an Excel workbook or another Office file", _EXCEL),
    _TEXT + rb"(%[^\n]*+\s*+)*+(?i:@relation)\s": (
        "an ARFF file",
        _with_pandas("pandas.DataFrame(scipy.io.arff.loadarff(path)[0])"),
    ),
    _TEXT + rb'(\[\s*+[\[{]|\{[ \t]*+[\r\n]|\{"[^"]*+": ?\{"0":(?![^\n]*+\n\s*+\{))': (
        "one JSON document, and not JSON Lines with an object on each line",
        _with_pandas("pandas.read_json(path, dtype=False, precise_float=True)"),
    ),
    _TEXT + rb"(?i:<\?xml|<!doctype html|<html)": (
        "XML or HTML",
        "If a download gave a web page, fetch the file itself. Otherwise read its table with "
        "pandas.read_xml or pandas.read_html, and save that with to_parquet.",
    ),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the data with `git lfs pull`."),
    rb"%%MatrixMarket": (
        "a Matrix Market file",
        "Store it in Python: stream_clf.write_dataset(store, scipy.io.mmread(path), y).",
    ),
    rb"ORC.{0,200}\x00": (
        "an ORC file",
        _with_pandas("pandas.read_orc(path)"),
    ),
    rb"Obj\x01": ("an Avro file", "Convert it: polars.read_avro(path).write_parquet(new_path)."),
    rb"FEA1.{0,200}\x00": (
        "a Feather file of version 1",
        _with_pandas("pandas.read_feather(path)"),
    ),
    rb"\x89HDF|MATLAB \d\.\d MAT": (
        "an HDF5 or MATLAB file",
        "Open it with h5py or scipy.io.loadmat, and pass its arrays to stream_clf.write_dataset.",
    ),
    rb"SQLite format 3\x00": (
        "an SQLite database",
        _with_pandas("pandas.read_sql('select * from my_table', sqlite3.connect(path))"),
    ),
    rb".{8}DUCK.\x00": ("a DuckDB database", "Export a table: COPY my_table TO 'data.parquet'."),
    rb"\x80[\x02-\x05]": (
        "a pickle, which can run any code",
        _with_pandas("pandas.read_pickle(path)", "If you trust it, convert"),
    ),
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\x00": (
        "a Stata file",
        _with_pandas("pandas.read_stata(path)"),
    ),
    rb"\$FL[23]@": ("an SPSS file", _with_pandas("pandas.read_spss(path)")),
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": (
        "a SAS file",
        _with_pandas("pandas.read_sas(path, encoding='latin-1')"),
    ),
    rb"(RDX[23]\n)?X\n\x00\x00\x00": ("an R data file", "Save its table in R with write.csv."),
    rb"%PDF-|\x89PNG|\xff\xd8\xff|GIF8[79]a": ("a PDF file or a picture", "Name a file of rows."),
    rb"7z\xbc\xaf": ("a 7z archive", _UNPACK),
    rb"Rar!\x1a": ("a RAR archive", _UNPACK),
    rb"\x04\x22\x4d\x18": ("compressed with LZ4", "Unpack it with `lz4 -d`."),
    rb"\xff\x06\x00\x00sNaPpY|\x1f\x9d": ("compressed with Snappy or `compress`", _UNPACK),
}
# These are zip archives, which only a name tells apart: their own, or that of a member.
_ZIPPED = {
    r".*\.npz": (
        "a zip archive of NumPy's",
        "Load it with numpy.load or scipy.sparse.load_npz, and pass its arrays to "
        "stream_clf.write_dataset.",
    ),
    r".*/(\[Content_Types\]\.xml|META-INF/manifest\.xml)": (
        "an Excel workbook or another office document",
        _EXCEL,
    ),
    r".*/data\.pkl": ("an archive of pickles, which can run any code", "Name a file of rows."),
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
    for pattern, (what, remedy) in _FORMATS.items():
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
