"""Timing calls and processes, and the rows of results that come of it."""

import os
import statistics
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass, field

TRIES = 3
ENOUGH_SECONDS = 10  # no further try starts once this much has been spent


@dataclass
class Result:
    """`ratio` is theirs / ours, unless the row stands alone or is a cost: see `at_most`."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    at_most: bool = False  # the target bounds ours / theirs, or ours itself if there is no peer
    unit: str = "s"
    notes: dict = field(default_factory=dict)

    @property
    def ratio(self):
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.at_most else self.theirs / self.ours

    @property
    def met(self):
        if self.target is None:
            return None
        figure = self.ours if self.theirs is None else self.ratio
        return bool(figure <= self.target if self.at_most else figure >= self.target)


def once(call):
    """The seconds that a call takes, and its result."""
    with warnings.catch_warnings(action="ignore"):  # loose tolerances are chosen on purpose
        start = time.perf_counter()
        result = call()
        return time.perf_counter() - start, result


def median(call, first=None, tries=TRIES):
    """The median seconds of some tries, and the last result. `first` is a try already made."""
    runs = [first] if first else []
    while len(runs) < tries and sum(seconds for seconds, _ in runs) < ENOUGH_SECONDS:
        runs.append(once(call))
    return statistics.median(seconds for seconds, _ in runs), runs[-1][1]


def warm(call, tries=5):
    """Like `median`, after a try that is not counted, because it may compile kernels."""
    once(call)
    return median(call, tries=tries)


def in_turns(*calls, tries=9):
    """The median seconds of short calls, which take turns so that noise falls on all alike."""
    rounds = [[once(call)[0] for call in calls] for _ in range(1 + tries)]
    return [statistics.median(seconds) for seconds in zip(*rounds[1:], strict=True)]


def fastest(peers):
    """The name and the seconds of the fastest of some named calls."""
    return min(((name, median(call)[0]) for name, call in peers.items()), key=lambda pair: pair[1])


def process(*arguments, **environment):
    """Run Python with these arguments. Returns the peak resident memory in MB."""
    # A child's peak starts at its parent's size, so a small launcher stands between.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", launcher, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6


def cli(*arguments, **environment):
    return process("-m", "stream_clf", *arguments, **environment)
