"""`save` has the effect of `open(path, "wb")`, and modules travel with their methods."""

import copy
import errno
import gc
import io
import os
import pickle
import resource
import signal
import sys
import tempfile
import weakref
from pathlib import Path

import numpy as np
import pytest
import specimen
import torch
from processes import in_child

import tvmlite

ROW = np.array([[0.5, 1, 2]], np.float32)
NOBODY = 65534
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")


@pytest.fixture
def module():
    return tvmlite.load(specimen.VERSION_1)


@pytest.fixture
def contents(module):
    file = io.BytesIO()
    module.save(file)
    return file.getvalue()


@pytest.fixture
def path():
    """An old file, longer than the new one, in a folder that any user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        old = Path(folder, "model.tvml")
        old.write_bytes(b"old" * 10_000)
        old.chmod(0o666)
        yield old


def without_privileges(work):
    def run():
        if os.getuid() == 0:
            os.setuid(NOBODY)
        work()
        return True

    assert in_child(run)


def test_a_read_only_file_is_refused(module, path):
    def save():
        with pytest.raises(PermissionError, match="model.tvml"):
            module.save(path)

    path.chmod(0o444)
    without_privileges(save)
    assert path.read_bytes().startswith(b"old")


def test_a_writable_file_in_a_protected_folder_is_written(module, path, contents):
    path.parent.chmod(0o555)
    without_privileges(lambda: module.save(path))
    assert path.read_bytes() == contents


@needs_root
def test_a_file_keeps_its_owner(module, path, contents):
    without_privileges(lambda: module.save(path))
    assert (path.stat().st_uid, path.read_bytes()) == (0, contents)
    os.chown(path, NOBODY, NOBODY)
    path.chmod(0o600)
    module.save(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (NOBODY, NOBODY, 0o600)
    assert list(path.parent.iterdir()) == [path]


def test_a_file_gets_a_new_time_and_keeps_its_extended_attributes(module, path):
    try:
        os.setxattr(path, "user.origin", b"here")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    os.utime(path, (0, 0))
    module.save(path)
    assert os.getxattr(path, "user.origin") == b"here" and path.stat().st_mtime > 0


def test_every_link_sees_the_new_file(module, path, contents):
    hard, dangling, absent = (path.with_name(name) for name in ("hard", "dangling", "absent"))
    os.link(path, hard)
    module.save(path)
    dangling.symlink_to(absent.name)
    module.save(dangling)
    assert hard.read_bytes() == absent.read_bytes() == contents


@pytest.mark.parametrize("opener", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_a_descriptors_path_reaches_the_open_file(module, contents, opener):
    with opener() as file:
        module.save(f"/dev/fd/{file.fileno()}")
        assert file.read() == contents


@pytest.mark.parametrize("name", ["absent/", "absent/../new", "model.tvml/new", "", "loop"])
def test_a_path_that_open_refuses_is_refused(module, path, name, monkeypatch):
    monkeypatch.chdir(path.parent)
    os.symlink("loop", "loop")
    with pytest.raises(OSError):
        module.save(name)
    assert sorted(os.listdir()) == ["loop", "model.tvml"]


@pytest.mark.parametrize("old", [b"short", b"long" * 10_000], ids=["short", "long"])
def test_a_failed_overwrite_is_undone(module, path, old):
    def save():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        with pytest.raises(OSError) as caught:
            module.save(path)
        return caught.value.errno == errno.EFBIG

    path.write_bytes(old)
    os.link(path, path.with_name("hard"))
    assert in_child(save) and path.read_bytes() == old


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_module_and_its_parts_are_duplicated_together(module, duplicate):
    forward, twin, again, attributes = duplicate(
        (module.forward, module, module, module.attributes)
    )
    forward(ROW)
    twin(ROW)
    assert twin is again and twin.attributes["calls"] == attributes["calls"] == 2
    assert module.attributes["calls"] == 0


def test_a_pickle_holds_the_weights_once(module, contents):
    assert len(pickle.dumps((module, module.keep, module.forward))) < 1.2 * len(contents)


def test_the_functions_that_older_pickles_name_still_work(module, contents):
    from tvmlite._module import unpickle_method, unpickle_module

    twin = unpickle_module(contents)
    unpickle_method(twin, tvmlite._core.target(module.forward)[1])(ROW)
    assert twin.attributes["calls"] == 1


def test_a_module_is_freed_without_the_collector():
    gc.disable()
    try:
        reference = weakref.ref(tvmlite.load(specimen.VERSION_1))
        assert reference() is None
    finally:
        gc.enable()


def test_the_size_counts_the_weights_and_the_state(module):
    sizeof = pytest.importorskip("dask.sizeof").sizeof
    layer = tvmlite.compile(torch.nn.Linear(500, 500))
    assert 1_002_000 <= sizeof(layer) < 1_010_000 and sizeof(layer.forward) >= 1_002_000
    before = sys.getsizeof(module)
    module.keep(np.zeros((1000, 250), np.float32))
    assert sys.getsizeof(module) - before == pytest.approx(1_000_000, abs=1000)
