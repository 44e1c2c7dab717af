"""Where `save` writes and `load` reads."""

import gzip
import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import rforest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def model():
    return rforest.DecisionTreeRegressor().fit([[0], [1]], [5, 6])


def is_the_model(loaded):
    return loaded.predict([[0], [1]]).tolist() == [5, 6]


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_open_files_are_used_from_their_position_and_left_open(model, opener, tmp_path):
    for mode in "wb", "ab":
        with opener(tmp_path / mode, mode) as file:
            file.write(b"head")
            rforest.save(model, file)
            assert not file.closed
        with opener(tmp_path / mode, "rb") as file:
            file.read(4)
            assert is_the_model(rforest.load(file))
            assert not file.closed


def test_a_text_file_is_refused(model):
    with pytest.raises(TypeError, match="binary"):
        rforest.save(model, io.StringIO())
    with pytest.raises(TypeError, match="binary"):
        rforest.load(io.StringIO())


@posix_only
def test_a_pipe_is_written_to_and_a_folder_left_alone(model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(rforest.save, model, pipe)
        assert is_the_model(rforest.load(pipe))
        saving.result()
    assert pipe.is_fifo()
    with pytest.raises(IsADirectoryError):
        rforest.save(model, tmp_path)


@posix_only
def test_a_replaced_file_keeps_its_links_mode_and_owner(model, tmp_path):
    path, link = tmp_path / "model", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    rforest.save(model, link)
    after = path.stat()
    assert link.is_symlink()
    assert is_the_model(rforest.load(path))
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert stat.S_IMODE(after.st_mode) == 0o600


def test_a_missing_folder_is_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent'$"):
        rforest.save(model, tmp_path / "absent" / "model")
