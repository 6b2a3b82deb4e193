"""From raw files to stores and models, and whole processes."""

import gzip
import shutil

import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer

import stream_clf as sc
from benchmarks.measure import Result, cli, median, once, process, warm
from benchmarks.race import logistic, scores
from benchmarks.workloads import in_memory
from stream_clf.synthetic.text import write_svmlight

VW = "import sys, vowpalwabbit as vw; vw.Workspace(arg_list=sys.argv[1:]).finish()"


def _converting(work, source, **options):
    """The median seconds to a new store. Removing the last one is not counted."""
    store, taken = work.folder / "converted.zarr", []
    for _ in range(4):
        taken.append(once(lambda: sc.convert(source, store, **options))[0])
        shutil.rmtree(store)
    return sorted(taken[1:])[1]


def svmlight(work):
    seconds = _converting(work, work.svmlight)
    theirs, _ = median(lambda: load_svmlight_file(str(work.svmlight)))
    name = f"{work.svmlight.stat().st_size / 1e6:,.0f} MB of svmlight to a store"
    yield Result(name, seconds, "scikit-learn's reader", theirs, 20)


def as_vowpal(source):
    with open(source, "rb") as lines, open(source.with_suffix(".vw"), "wb") as out:
        out.writelines(line.replace(b" ", b" | ", 1) for line in lines)
    return source.with_suffix(".vw")


def vowpal_wabbit(work):
    test = work.documents(times=0.1, random_state=1)
    write_svmlight(test, work.folder / "test.svm")
    X, y = in_memory(test)
    model, predictions = work.folder / "model", work.folder / "predictions"
    settings = ["-p", "max_iter=1", "-p", "tol=none", "-p", "alpha=1e-6", "-o", model]
    seconds, _ = warm(lambda: cli("fit", work.svmlight, "--model", "sgd-logistic", *settings), 3)
    ours = sc.load(model)
    notes = {"test loss": logistic(y * scores(ours, X[:, : ours.n_features_in_])[:, 0]).mean()}
    train, vw = as_vowpal(work.svmlight), ("-c", VW, "--quiet", "--loss_function", "logistic")
    theirs, _ = warm(lambda: process(*vw, "-d", train, "-f", model), 3)
    process(*vw, "-t", "-i", model, "-d", as_vowpal(work.folder / "test.svm"), "-p", predictions)
    notes["peer test loss"] = logistic(y * [*map(float, predictions.read_text().split())]).mean()
    train.unlink()
    name = "That text to a saved one-epoch model, as a process"
    yield Result(name, seconds, "Vowpal Wabbit", theirs, 1.25, notes=notes)


def _flat_memory(name, work, small, *options):
    """The peak of `convert` on a file, and on ten of it."""
    store = work.folder / "converted.zarr"
    peaks = [cli("convert", *[small] * times, "-o", store, *options) for times in (1, 10)]
    shutil.rmtree(store)
    return Result(f"{name}: peak at 10x the rows", peaks[1], "1x", peaks[0], 1.1, True, "MB")


def csv(work):
    X, y = (array[: work.rows(600_000)] for array in work.dense)
    file = work.folder / "table.csv"
    pyarrow.csv.write_csv(pa.table({"y": y, **{f"x{j}": X[:, j] for j in range(30)}}), file)
    seconds = _converting(work, file, label="y")
    theirs, _ = warm(lambda: sum(batch.num_rows for batch in pyarrow.csv.open_csv(file)))
    name = f"{file.stat().st_size / 1e6:,.0f} MB of CSV to a store"
    yield Result(name, seconds, "pyarrow's bare read", theirs)
    yield _flat_memory(name, work, file, "--label", "y")


def text(work):
    if work.public is None:
        return
    file = work.folder / "news.tsv"
    with gzip.open(work.public / "20newsgroups/train.tsv.gz") as packed:
        file.write_bytes(packed.read() * max(1, round(5 * work.scale)))
    seconds = _converting(work, file, label=1, text=[2])
    documents = [line.partition("\t")[2] for line in file.read_text().splitlines()]
    theirs, _ = median(lambda: CountVectorizer().fit_transform(documents))
    name = f"{file.stat().st_size / 1e6:,.0f} MB of newsgroup text to a store"
    yield Result(name, seconds, "CountVectorizer", theirs, 3)
    yield _flat_memory(name, work, file, "--label", "1", "--text", "2")


def start_up(work):
    file = work.folder / "small.svm"
    write_svmlight(sc.synthetic.rcv1_shaped(1000), file)
    fit = ("fit", file, "--model", "logistic", "-o", work.folder / "model")
    cold, _ = once(lambda: cli(*fit, NUMBA_CACHE_DIR=str(work.folder / "empty-cache")))
    for name, seconds, target in [
        ("stream-clf --help", warm(lambda: cli("--help"))[0], 0.3),
        ("A small fit, as a process", warm(lambda: cli(*fit), 3)[0], 3),
        ("The first ever fit, compiling", cold, 15),
    ]:
        yield Result(name, seconds, target=target, at_most=True)
