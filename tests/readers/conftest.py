import pytest

from stream_clf.readers.sparse import lines


@pytest.fixture
def write(tmp_path):
    """Makes a file of text or bytes."""

    def write(content, name="data.svm"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Sparse text is cut every 256 bytes, so that small files make many tasks."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 256)
