"""Saving, loading and pickling; and files that are damaged, foreign or beyond a limit."""

import errno
import io
import os
import pickle
import resource
import signal
import threading
from typing import List

import handmade
import numpy as np
import pytest
import specimen
import torch
from comparison import compare
from saved_code import with_forward

import tvmlite

ROW = np.array([[0.5, 1, 2]], np.float32)
ADD = "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor"


def contents_of(module):
    file = io.BytesIO()
    module.save(file)
    return file.getvalue()


def load(contents):
    return tvmlite.load(io.BytesIO(contents))


@pytest.fixture
def module():
    return tvmlite.load(specimen.VERSION_1)


def test_a_file_of_version_2_keeps_what_is_stored_beside_its_program():
    module = tvmlite.load(specimen.VERSION_2)
    assert tvmlite.extra_files(module) == specimen.EXTRA_FILES
    np.testing.assert_array_equal(module.kernel, specimen.pattern(8, 2, 3, 3))
    module.bias = np.full(4, -9, np.float32)
    assert not module(ROW, 0).any()


@pytest.mark.parametrize("path", [specimen.VERSION_1, specimen.VERSION_2], ids=lambda p: p.name)
def test_a_file_of_each_version_still_runs(path):
    module, reference = tvmlite.load(path), specimen.scripted()
    for method, args in [
        ("forward", (torch.randn(2, 3), 3)),
        ("convolve", (torch.randn(1, 2, 5, 5),)),
        ("multiply", (torch.randn(2, 3), torch.randn(3, 4))),
        ("summarise", (["a"], {"a": 2.0}, (1, True))),
    ]:
        compare(module.methods[method](*args), getattr(reference, method)(*args))
    with pytest.raises(tvmlite.ExecutionError, match=r"x has 1 dimensions(?s:.*)line 4"):
        module(ROW[0])


@pytest.mark.parametrize(
    "reload", [lambda m: load(contents_of(m)), lambda m: pickle.loads(pickle.dumps(m))]
)
def test_the_current_state_is_saved(module, reload):
    module(ROW)
    module.keep(np.arange(6.0).reshape(2, 3)[::-1])
    twin = reload(module)
    compare(dict(twin.attributes), dict(module.attributes))
    twin(ROW)
    assert (twin.attributes["calls"], module.attributes["calls"]) == (2, 1)


def test_saving_again_gives_the_same_bytes(module):
    assert contents_of(load(contents_of(module))) == contents_of(module)


def test_methods_and_errors_pickle(module):
    compare(pickle.loads(pickle.dumps(module.forward))(ROW), module(ROW))
    error = pickle.loads(pickle.dumps(tvmlite.UnsupportedError("missing", ["aten::x"])))
    assert (str(error), error.operators) == ("missing", ["aten::x"])


class Aliased(torch.nn.Module):
    views: List[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.cache = torch.zeros(2, 3)
        self.views = [self.cache, self.cache[1]]

    def forward(self):
        self.views[1].add_(1)
        self.views.append(self.cache)
        return self.cache.clone(), self.views[0] is self.cache

    @torch.jit.export
    def rare(self):
        return self.cache.to_sparse()


def test_aliases_options_and_unsupported_methods_survive():
    original = tvmlite.compile(Aliased(), disable=tvmlite.passes()[:1])
    module = load(contents_of(original))
    cache, same = module()
    assert cache.tolist() == [[0, 0, 0], [1, 1, 1]] and same
    assert module.op_counts() == original.op_counts()
    with pytest.raises(tvmlite.UnsupportedError, match=r"to_sparse(?s:.*)test_files.py"):
        module.rare()


def test_a_file_keeps_optimize_off():
    def twice(x):
        return x.clone().clone() + 1

    plain = tvmlite.compile(twice, optimize=False)
    assert load(contents_of(plain)).op_counts()["aten::clone"] == 2


def test_the_largest_type_that_a_pt_file_may_have_can_be_saved():
    doublings = "".join(f"x{i + 1} = (x{i}, x{i})\n" for i in range(16))
    opened = load(with_forward("x0: int", "Any", doublings + "return x16\n"))
    assert np.array_equal(pickle.loads(pickle.dumps(opened))(7), np.full([2] * 16, 7))


def test_paths_links_and_pipes(module, tmp_path):
    path, link, pipe = tmp_path / "model.tvml", tmp_path / "link", tmp_path / "pipe"
    module.save(os.fsencode(path))
    path.chmod(0o640)
    link.symlink_to(path)
    module(ROW)
    module.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert tvmlite.load(str(path)).attributes["calls"] == 1
    os.mkfifo(pipe)
    writer = threading.Thread(target=module.save, args=(pipe,))
    writer.start()
    assert tvmlite.load(pipe).attributes["calls"] == 1
    writer.join()


def test_what_is_no_file_is_refused(module, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.model"):
        module.save(tmp_path / "absent" / "model")
    with pytest.raises(FileNotFoundError):
        tvmlite.load(tmp_path / "absent")
    with pytest.raises(TypeError, match="binary mode"):
        module.save(io.StringIO())
    with pytest.raises(TypeError, match="io.BytesIO"):
        tvmlite.load(contents_of(module))


@pytest.mark.parametrize("on_overflow", [signal.SIG_IGN, signal.SIG_DFL], ids=["full", "killed"])
def test_a_save_that_ends_early_leaves_the_old_file(module, tmp_path, on_overflow):
    path = tmp_path / "model.tvml"
    path.write_bytes(b"old")
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGXFSZ, on_overflow)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            module.save(path)
        except OSError as error:
            os._exit(error.errno)
        finally:
            os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert path.read_bytes() == b"old"
    if on_overflow == signal.SIG_IGN:
        assert status == errno.EFBIG and list(tmp_path.iterdir()) == [path]
    else:
        assert status == -signal.SIGXFSZ


@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_large_weights_outlive_changes_to_their_file(tmp_path, monkeypatch, has_temporary_folder):
    monkeypatch.setenv("TMPDIR", str(tmp_path if has_temporary_folder else tmp_path / "absent"))
    model, path = torch.nn.Embedding(2048, 1024), tmp_path / "model.tvml"
    tvmlite.compile(model).save(path)
    module = tvmlite.load(path)
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(b"")
    indices = torch.tensor([0, 2047])
    assert torch.equal(module(indices), model(indices))
    assert torch.equal(load(contents_of(module))(indices), model(indices))


def test_every_truncation_is_named():
    contents = specimen.VERSION_1.read_bytes()
    for length in range(len(contents)):
        with pytest.raises(tvmlite.FormatError, match="truncated" if length else "empty"):
            load(contents[:length])
    with pytest.raises(tvmlite.FormatError, match="damaged: 3 bytes follow"):
        load(contents + b"end")


def test_every_damaged_byte_is_noticed():
    contents = specimen.VERSION_1.read_bytes()
    for at, byte in enumerate(contents):
        with pytest.raises(tvmlite.FormatError, match="damaged"):
            load(contents[:at] + bytes([byte ^ 1 << at % 8]) + contents[at + 1 :])


def test_a_newer_file_is_named():
    with pytest.raises(tvmlite.FormatError, match="version 3, newer"):
        load(handmade.seal(b"", version=3))


def test_an_unknown_section_is_skipped_unless_it_is_essential():
    def with_section(name, is_essential):
        writer = handmade.Writer()
        section = writer.name(name) + handmade.number(is_essential) + writer.value([1, "a"])
        return handmade.seal(writer.program(7) + handmade.number(1) + section, version=2)

    assert load(with_section("novel", False))() == 7
    with pytest.raises(tvmlite.FormatError, match="needs 'novel'.* upgrade"):
        load(with_section("novel", True))
    with pytest.raises(tvmlite.FormatError, match="section 'mutable' is malformed"):
        load(with_section("mutable", True))


def test_a_file_written_from_the_specification_runs():
    writer = handmade.Writer()
    (total,) = writer.call(ADD, [writer.argument(ROW), np.ones(3, np.float32), 2])
    compare(load(writer.file(total))(), ROW + 2)


def test_a_result_survives_keys_that_python_takes_for_equal():
    writer = handmade.Writer()
    row = writer.tensor(ROW)
    entries = b"".join(map(writer.value, [1, row, True, None]))
    table = writer.share(handmade.number(13, 2) + entries)
    compare(load(writer.file((table, ROW + 1, row)))(), ({1: None}, ROW + 1, ROW))


def test_an_operator_of_a_later_release_is_reported():
    writer = handmade.Writer()
    (result,) = writer.call("aten::novel.form(Tensor self) -> Tensor", [ROW])
    with pytest.raises(tvmlite.UnsupportedError, match="upgrade tvmlite") as caught:
        load(writer.file(result))
    assert caught.value.operators == ["aten::novel.form"]


def nested(writer, width, depth):
    value = None
    for _ in range(depth):
        value = handmade.Encoded(writer.value([value] * width))
    return value


def nested_blocks(writer):
    condition = writer.argument(True)
    writer.nodes.append((handmade.number(2) + writer.operands([condition]) + bytes(3)) * 1002)


@pytest.mark.parametrize(
    ("make_result", "message"),
    [
        (lambda w: w.tensor(ROW, [1] * 17, [1] * 17), "limit of 16 dimensions"),
        (lambda w: w.tensor(ROW, [4], [1]), "does not fit its storage"),
        (lambda w: w.tensor(ROW, [2], [-1]), "does not fit its storage"),
        (lambda w: w.tensor(ROW, [2**62, 2**62], [0, 0]), "does not fit its storage"),
        (lambda w: w.tensor(ROW, [1], [1], offset=2), "not aligned"),
        (lambda w: nested(w, 1, 257), "limit of 256 levels"),
        (lambda w: nested(w, 2, 64), "67108864 parts"),
        (nested_blocks, "limit of 1000 levels"),
        (lambda w: w.share(handmade.number(11, 2**40)), "more items than it holds"),
        (lambda w: w.share(handmade.number(11, 1, 9, 0)), "out of range"),
        (lambda w: handmade.Variable(5), "out of range"),
        (lambda w: w.call(ADD, [ROW])[0], "wrong number of inputs"),
    ],
)
def test_malformed_programs_are_refused(make_result, message):
    writer = handmade.Writer()
    with pytest.raises(tvmlite.FormatError, match=message):
        load(writer.file(make_result(writer)))


def test_declared_sizes_are_checked_before_they_are_used():
    with pytest.raises(tvmlite.FormatError, match="beyond the limit"):
        load(handmade.seal(b"", sizes=(2**40, 0)))
    with pytest.raises(tvmlite.FormatError, match="truncated"):
        load(handmade.seal(b"", sizes=(0, 2**60)))


def test_a_file_cannot_name_a_fused_operator():
    rows = [schema for schema, _, _ in tvmlite._core.operators() if schema.startswith("tl::")]
    fused = [schema for schema in rows if schema.endswith("(...) -> ...")]
    assert fused
    for schema in fused:
        writer = handmade.Writer()
        with pytest.raises(tvmlite.FormatError, match="fused operator"):
            load(writer.file(writer.call(schema, [ROW])[0]))
