"""Kills a writer at each of its file operations in turn, and checks what it leaves.

A program of its own, as it forks: `python -m tests.cluster.dying_writer FOLDER`. It prints the
number of deaths of each kind of writer.
"""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import sys
import traceback
from pathlib import Path

import numpy as np

import stream_clf as sc
from tests.cluster.processes import rows, write_svmlight

OPERATIONS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}


def in_a_child(write, fault):
    """How a forked writer ended: 0, minus a signal, or the number of its OSError."""
    if (child := os.fork()) == 0:
        status = 255
        try:
            fault()
            write()
            status = 0
        except OSError as error:
            status = error.errno
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def death_at(point):
    counter = itertools.count()

    def hook(event, arguments):
        only_reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in OPERATIONS and not only_reads and next(counter) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda: sys.addaudithook(hook)


def disk_of(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def main(folder):
    old, new = write_svmlight(folder / "old.svm", 30), write_svmlight(folder / "new.svm", 40, 1)
    models = [sc.GaussianNB().fit(*rows(50, seed=seed)) for seed in (0, 1)]
    work = folder / "work"
    store, file = work / "a.zarr", work / "m.sclf"

    def stored():
        try:
            data = sc.open_dataset(store)
        except sc.DataError:
            return None
        return np.concatenate([loader.load().rows.values for loader in data.loaders]).tobytes()

    def saved():
        return sc.load(file).theta_.tobytes()

    writers = {
        "convert": (work.mkdir, lambda: sc.convert(new, store), stored),
        "replace": (lambda: sc.convert(old, store), lambda: sc.convert(new, store), stored),
        "append": (
            lambda: sc.convert(old, store),
            lambda: sc.convert(new, store, append=True),
            stored,
        ),
        "save": (lambda: sc.save(models[0], file), lambda: sc.save(models[1], file), saved),
    }
    deaths = {}
    for name, (prepare, write, read) in writers.items():
        prepare()
        template, before = shutil.copytree(work, folder / name), read()
        write()
        after = read()
        assert after not in (before, None)

        def survives(fault, cause, template=template, write=write, read=read, ends=(before, after)):
            shutil.rmtree(work)
            shutil.copytree(template, work)
            status, found = in_a_child(write, fault), read()
            assert status in (0, cause) and found in ends
            if status == errno.EFBIG and found == ends[0]:  # a writer that lives tidies up
                assert len(list(work.rglob("*"))) == len(list(template.rglob("*")))
            if status and found == ends[0]:
                write()
            assert read() == ends[1]
            return status == 0

        deaths[name] = next(n for n in itertools.count() if survives(death_at(n), -signal.SIGKILL))
        full = [survives(disk_of(size), errno.EFBIG) for size in (0, 100, 400, 1000, 10**6)]
        assert full == [False] * 4 + [True]
        shutil.rmtree(work)
    print(json.dumps(deaths))


if __name__ == "__main__":
    with sc.config(threads=1, progress=False):
        main(Path(sys.argv[1]))
