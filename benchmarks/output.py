"""Results as a Markdown table, as JSON, and as a plot of time against objective."""

import dataclasses
import json
import os
import platform
from importlib.metadata import PackageNotFoundError, version

HEADER = "| Work | Ours | Against | Theirs | Ratio | Goal | Notes |\n|---|--:|---|--:|--:|---|---|"
_PACKAGES = (
    "stream-clf",
    "numpy",
    "numba",
    "scikit-learn",
    "snapml",
    "glum",
    "lightgbm",
    "dask-ml",
    "liblinear-multicore",
)


def line(result):
    def amount(value):
        if value is None:
            return ""
        digits = 4 if result.unit == "log loss" else 0 if value >= 100 else 1 if value >= 3 else 2
        return f"{value:,.{digits}f} {result.unit}"

    goal = ""
    if result.target is not None:
        unit = "x" if result.theirs is not None else f" {result.unit}"
        goal = (
            f"{'at most ' * result.at_most}{result.target:g}{unit}{', missed' * (not result.met)}"
        )
    notes = (
        f"{name} {value:.5g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in result.notes.items()
        if name != "curves"
    )
    ratio = "" if result.ratio is None else f"{result.ratio:.3g}x"
    cells = result.work, amount(result.ours), result.peer, amount(result.theirs), ratio, goal
    return f"| {' | '.join(cells)} | {'; '.join(notes)} |"


def write_json(results, path):
    rows = [{**dataclasses.asdict(row), "ratio": row.ratio, "met": row.met} for row in results]
    machine = {"platform": platform.platform(), "cores": os.cpu_count()}
    versions = {name: _version(name) for name in _PACKAGES}
    path.write_text(json.dumps({**machine, "versions": versions, "results": rows}, indent=1))


def _version(package):
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def draw(results, path):
    races = {row.work: row.notes["curves"] for row in results if "curves" in row.notes}
    if not races:
        return
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.2 * len(races), 3.6), layout="constrained")
    axes = figure.subplots(1, len(races), squeeze=False)[0]
    for axis, (work, curves) in zip(axes, races.items(), strict=True):
        for name, curve in curves.items():
            seconds, gaps = zip(*curve, strict=True)
            axis.semilogy(seconds, [max(gap, 1e-12) for gap in gaps], "o-", label=name)
        axis.set(xlabel="seconds", ylabel="objective above the best, as a share")
        axis.set_xlim(left=0)
        axis.set_title(work, fontsize=10)
        axis.legend(fontsize=8)
    figure.savefig(path, dpi=110)
