"""The options and the look that the examples share."""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"


def start(description):
    """Read the command line."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default="example-output", help="the output folder")
    parser.add_argument("--small", action="store_true", help="generate fewer rows, for a quick run")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    plt.rc("axes", prop_cycle=plt.cycler(color=[BLUE, ORANGE, GREEN, GREY]), titlesize=11)
    plt.rc("axes.spines", top=False, right=False)
    plt.rc("figure.constrained_layout", use=True)
    plt.rc("legend", frameon=False)
    return options


def save(figure, options):
    """Write the figure to the output folder, under the name of the script."""
    path = options.out / f"{Path(sys.argv[0]).stem}.png"
    figure.savefig(path, dpi=50 if options.small else 120)
    plt.close(figure)
    print(f"Wrote {path}")


def scatter(ax, X, y, size=12):
    """Points in the plane: blue for class 0, and orange for class 1."""
    for label, colour in enumerate([BLUE, ORANGE]):
        ax.scatter(*X[y == label].T, s=size, color=colour, linewidths=0)
