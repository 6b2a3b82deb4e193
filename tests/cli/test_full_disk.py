"""A limit on the size of files stands in for a full disk."""

import functools
import os
import resource
import subprocess
import sys

import pytest

import stream_clf as sc
from tests.cluster.processes import command, rows, write_svmlight


def limited(size):
    return functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("convert a.svm -o b.zarr", "b.zarr"),
        ("predict m.sclf a.zarr --proba -o p.csv", "p.csv"),
        ("predict m.sclf a.zarr --proba -o p.parquet", "p.parquet"),
        ("fit a.svm --model gaussian-nb -o new.sclf", None),
        ("fit - --model gaussian-nb -o new.sclf", None),
    ],
)
def test_a_failed_write_names_its_path(sh, scratch, tmp_path, line, name):
    write_svmlight("a.svm", 5000)
    sh("convert a.svm -o a.zarr")
    sh("fit a.zarr --model gaussian-nb -o m.sclf")
    with open("a.svm") as given:
        said = command(*line.split(), status=1, preexec_fn=limited(16_000), stdin=given)
    error = said.splitlines()[-1]
    assert error.startswith(f"error: {scratch if name is None else tmp_path / name}")
    assert "File too large" in error
    assert ("TMPDIR" in error) == (name is None)
    assert (sorted(os.listdir()), os.listdir(scratch)) == (["a.svm", "a.zarr", "m.sclf"], [])


def test_saving_to_a_full_device_names_it():
    with pytest.raises(OSError, match="No space left on device: '/dev/full'"):
        sc.save(sc.GaussianNB().fit(*rows(50)), "/dev/full")


@pytest.mark.slow
def test_a_kernel_cache_that_is_full_or_damaged_does_no_harm(tmp_path):
    program = (
        "import numpy as np; from stream_clf.kernels.checks import find_oddities as find;"
        "assert not find(np.ones(3)).huge and find(np.array([1, np.nan])).huge"
    )

    def run(**options):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
        words = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(words, env=environment, text=True, **options)

    run(preexec_fn=limited(100))
    assert "data saved" in run()
    for pattern, size in ("*.nbi", 0), ("*.nbc", 200):
        [file] = tmp_path.rglob(pattern)
        os.truncate(file, size)
        run(preexec_fn=limited(10))
        assert "data saved" in run()
    assert "data loaded" in run()
