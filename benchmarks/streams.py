"""Learning and answering rows as they arrive, against Vowpal Wabbit."""

import statistics
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

import stream_clf as sc
from benchmarks.files import VW, as_vowpal
from benchmarks.measure import Result, cli, once, process, warm
from benchmarks.race import logistic

LOGISTIC = "-c", VW, "--quiet", "--loss_function", "logistic"
SETTINGS = {"default": [], "--coin": ["--coin"], "-l 5": ["-l", "5"]}
LEVELS = np.geomspace(3, 30_000, 20).astype(int)


def clicks(n_rows):
    """Pieces of a table: 6 counts with long tails, and 20 categories with Zipf's law."""
    truth = np.random.default_rng(0)
    effects = [truth.normal(0, 0.3, size) for size in LEVELS]
    names = [pa.array([f"{n:08x}" for n in truth.integers(0, 2**32, size)]) for size in LEVELS]
    for start in range(0, n_rows, 100_000):
        random, size = np.random.default_rng(start + 1), min(n_rows - start, 100_000)
        counts = random.lognormal(1, 1.5, (6, size)).astype(int)
        codes = [(levels ** random.random(size)).astype(int) - 1 for levels in LEVELS + 1]
        score = sum(map(np.take, effects, codes)) + [0.2, -0.2, 0.1] @ np.log1p(counts[:3]) - 2
        columns = {"click": (score + random.logistic(size=size) > 0).astype(int)}
        columns |= {f"n{j}": count for j, count in enumerate(counts)}
        yield pa.table(columns | {f"c{j}": names[j].take(code) for j, code in enumerate(codes)})


def _write_both(tables, stem, label):
    """As CSV, and in Vowpal Wabbit's text. Returns the labels, as signs."""
    plain, signs = pyarrow.csv.WriteOptions(quoting_style="none"), []
    with open(stem.with_suffix(".csv"), "wb") as csv, open(stem.with_suffix(".vw"), "w") as vw:
        for table in tables:
            plain.include_header = not signs
            pyarrow.csv.write_csv(table, csv, plain)
            signs.append(np.where(pc.equal(table[label], pc.max(table[label])), 1, -1))
            words = [pa.array(signs[-1]).cast("string"), "|"]
            for name in table.drop_columns(label).column_names:
                sign = "=" if table[name].type == pa.string() else ":"
                words.append(pc.binary_join_element_wise(name, table[name].cast("string"), sign))
            vw.write("\n".join(pc.binary_join_element_wise(*words, " ").to_pylist()) + "\n")
    return np.concatenate(signs)


def _vowpal_loss(work, file, signs, *flags):
    process(*LOGISTIC, "-d", file, "-p", work.folder / "predictions", *flags)
    return logistic(signs * np.loadtxt(work.folder / "predictions")).mean()


def stream_losses(work):
    def beside(name, report, losses):
        best = min(losses, key=losses.get)
        notes = {"constant": report.baseline["log_loss"], **losses}
        peer = f"Vowpal Wabbit, {best}"
        return Result(name, report.log_loss, peer, losses[best], 1, unit="log loss", notes=notes)

    stem = work.folder / "stream"
    for name, (file, label, dropped, delimiter) in {
        "Bank": ("bank/bank-full.csv.gz", "y", ["duration"], ";"),
        "Electricity": ("drift/electricity.csv.gz", "class", [], ","),
        "Adult": ("adult/adult.data", "f14", [], ","),
    }.items():
        if work.public is None:
            break
        reading = pyarrow.csv.ReadOptions(autogenerate_column_names=name == "Adult")
        table = pyarrow.csv.read_csv(
            work.public / file, reading, pyarrow.csv.ParseOptions(delimiter=delimiter)
        )
        cells = (pc.utf8_trim_whitespace(c) if c.type == pa.string() else c for c in table.columns)
        table = pa.table(list(cells), table.column_names).drop_columns(dropped)
        signs = _write_both([table], stem, label)
        report = sc.learn(sc.DynamicLogisticRegression(), stem.with_suffix(".csv"), label=label)
        text = stem.with_suffix(".vw")
        losses = {name: _vowpal_loss(work, text, signs, *flags) for name, flags in SETTINGS.items()}
        yield beside(f"{name}, each row scored and then learnt", report, losses)
    report = sc.learn(sc.DynamicLogisticRegression(), work.svmlight)
    loss = _vowpal_loss(work, text := as_vowpal(work.svmlight), work.sparse[1])
    text.unlink()
    yield beside("RCV1-shaped, each row scored and then learnt", report, {"default": loss})


def click_stream(work):
    n_rows, model, runs = work.rows(5_000_000), work.folder / "model", {}
    csv, vw = (work.folder / f"clicks.{suffix}" for suffix in ("csv", "vw"))
    for size in n_rows // 10, n_rows:
        _write_both(clicks(size), csv, "click")
        runs[size] = (warm if size < n_rows else once)(
            lambda: cli("learn", csv, "--label", "click", "-o", model)
        )
    (seconds, peak), name = runs[n_rows], f"{n_rows:,} clicks"
    theirs, _ = once(lambda: process(*LOGISTIC, "-d", vw, "-f", work.folder / "theirs"))
    notes = {"rows a second": round(n_rows / seconds)}
    yield Result(f"learn on {name}, as a process", seconds, "Vowpal Wabbit", theirs, 1, notes=notes)
    yield Result(f"learn on {name}: peak", peak, "a tenth", runs[n_rows // 10][1], 1.1, True, "MB")
    with open(csv, "rb") as file:
        lines = [file.readline() for _ in range(500)]
    for command in (
        ["predict", model, "-", "--proba"],
        ["learn", "-", "--resume", model, "-o", work.folder / "later", "--predictions", "-"],
    ):
        waits = _waits(command, lines)
        notes = {"99th percentile": np.quantile(waits, 0.99)}
        name = f"{command[0]}: the answer to one piped line"
        yield Result(
            name, statistics.median(waits), target=10, at_most=True, unit="ms", notes=notes
        )
    csv.unlink()
    vw.unlink()


def _waits(arguments, lines):
    """The milliseconds from each line to its answer, once the first has been answered."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command, waits = [sys.executable, "-m", "stream_clf", *map(str, arguments)], []
    with subprocess.Popen(command, bufsize=0, **pipes) as child:
        child.stdin.write(lines[0] + lines[1])
        child.stdout.readline(), child.stdout.readline()
        for line in lines[2:]:
            start = time.perf_counter()
            child.stdin.write(line)
            child.stdout.readline()
            waits.append(1000 * (time.perf_counter() - start))
        child.communicate()
    return waits
