import numba
import numpy as np
import pytest

from stream_clf.kernels import compiler
from stream_clf.kernels.vectors import put


def test_the_digest_follows_kernel_modules_in_any_package(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "_PACKAGE", tmp_path)
    (tmp_path / "other").mkdir()
    main = tmp_path / "main.py"
    main.write_text("from stream_clf.other.helpers import f\nfrom stream_clf.plain import g\n")

    def digest(helpers, plain):
        marked = f"from stream_clf.kernels.compiler import helper\n{helpers}"
        (tmp_path / "other/helpers.py").write_text(marked)
        (tmp_path / "plain.py").write_text(plain)
        compiler._source_digest.cache_clear()
        return compiler._source_digest(main)

    assert digest("f = 1", "g = 1") == digest("f = 1", "g = 2") != digest("f = 2", "g = 2")


@compiler.kernel
def _fill(array):
    put(array, 0, 1.0)


@pytest.mark.parametrize("shape", [(16,), (1, 16)])
def test_a_write_to_an_unaligned_array_is_refused_and_not_lost(shape):
    aligned = np.zeros(shape)
    _fill(aligned)
    assert aligned.flat[0] == 1
    with pytest.raises(numba.TypingError):
        _fill(np.zeros(129, np.uint8)[1:].view(float).reshape(shape))
