"""Files of other file systems than the local one."""

import io
import random
import zipfile

import pytest

from stream_clf.location import Location, ReadAhead

CONTENT = random.Random(0).randbytes(300_000)


def test_any_reads_and_seeks_agree_with_a_plain_file():
    rng, plain = random.Random(1), io.BytesIO(CONTENT)
    with io.BufferedReader(ReadAhead(io.BytesIO(CONTENT))) as file:
        for _ in range(2000):
            size = rng.choice([-1, 0, 1, 100, 9000, 70_000])
            assert file.read(size) == plain.read(size)
            assert file.readline() == plain.readline()
            target, whence = rng.randrange(len(CONTENT) + 10), rng.randrange(5)
            if whence < 3:
                offset = target - [0, plain.tell(), len(CONTENT)][whence]
                assert file.seek(offset, whence) == plain.seek(offset, whence)


@pytest.mark.parametrize("url", ["zip://a::{}/a.zip", "simplecache::local://{}/a", "local://{}/a"])
def test_file_systems_that_have_no_cache_to_turn_off(tmp_path, url):
    (tmp_path / "a").write_bytes(CONTENT)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", CONTENT)
    with Location.of(url.format(tmp_path)).open() as file:
        assert file.read(6) == CONTENT[:6]
        assert file.seek(0, io.SEEK_END) == len(CONTENT)
        file.seek(100_000)
        assert file.read() == CONTENT[100_000:]
