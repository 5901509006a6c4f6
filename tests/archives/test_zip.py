"""Archives as other tools zip them again, damaged ones, and those beyond a limit."""

import functools
import io
import os
import struct
import zipfile
from pathlib import Path

import pytest
import torch
from archive_files import (
    EXTRA_FILES,
    Model,
    X,
    load,
    records_of,
    saved,
    with_field,
    without_checksums,
    zipped,
)
from comparison import compare

import tvmlite


@pytest.fixture(scope="module")
def original():
    return saved(Model(), EXTRA_FILES)


def by_finder(records):
    entries = {"__MACOSX/._model": b"", "model/": b"", "model/extra/.DS_Store": b"\0"}
    for name, content in records.items():
        entries[f"model/{name}"] = content
        entries[f"__MACOSX/model/{name}"] = b"\0\5\26\7"
    return zipped(entries, "", zipfile.ZIP_DEFLATED)


def as_zip64(records):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        return zipped(records, compression=zipfile.ZIP_DEFLATED)


def with_a_record_replaced(records):
    file = io.BytesIO(zipped(records | {"data.pkl": b"stale"}))
    with zipfile.ZipFile(file, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("archive/data.pkl", records["data.pkl"])
    return file.getvalue()


REZIPPED = {
    "deflated": lambda records: zipped(records, compression=zipfile.ZIP_DEFLATED),
    "no root": lambda records: zipped(records, ""),
    "deep root": lambda records: zipped(records, "./Downloads/mod\xe8le (1)/"),
    "reversed": lambda records: zipped(dict(reversed(records.items()))),
    "comment": lambda records: zipped(records, comment=b"packed by hand" * 1000),
    "backslashes": lambda r: zipped({k.replace("/", "\\"): v for k, v in r.items()}, "m\\"),
    "readme": lambda r: zipped({"README": b"", **{f"m/{k}": v for k, v in r.items()}}, ""),
    "no checksums": lambda records: without_checksums(zipped(records)),
    "macOS": by_finder,
    "zip64": as_zip64,
    "appended": with_a_record_replaced,
}


@pytest.mark.parametrize("rezip", REZIPPED.values(), ids=REZIPPED)
def test_a_file_that_was_zipped_again_gives_the_same_result(original, rezip):
    module = load(rezip(records_of(original)))
    compare(module(X), torch.jit.load(io.BytesIO(original))(X).detach())
    assert tvmlite.extra_files(module) == EXTRA_FILES


def test_every_truncation_is_named(original):
    for length in [*range(1, 100), *range(100, len(original) - 100, 97), len(original) - 1]:
        with pytest.raises(tvmlite.FormatError, match="truncated"):
            load(original[:length])


def test_a_damaged_weight_is_noticed(original):
    weight = max((v for k, v in records_of(original).items() if k.startswith("data/")), key=len)
    with pytest.raises(tvmlite.FormatError, match="record 'data/.' fails its checksum"):
        load(original.replace(weight, weight[::-1]))


def two_models(records):
    return zipped({f"{root}/{k}": v for root in "ab" for k, v in records.items()}, "")


def deflated_with_sizes(records, size):
    contents = zipped(records, compression=zipfile.ZIP_DEFLATED)
    return with_field(contents, 24, struct.pack("<I", size))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (two_models, "more than one model"),
        (lambda r: zipped(r, compression=zipfile.ZIP_BZIP2), "compression method 12"),
        (lambda r: with_field(zipped(r), 8, b"\1"), "encrypted"),
        (lambda r: with_field(zipped(r), 42, b"\1\0\0\0"), "not where it should be"),
        (lambda r: with_field(zipped(r), 20, struct.pack("<II", 9000, 9000)), "larger than it is"),
        (lambda r: zipped(r)[:50] + zipped(r)[5000:], "a part is missing"),
        (lambda r: deflated_with_sizes(r, 2**31), "limit of 512 MiB more than 100 times"),
        (lambda r: deflated_with_sizes(r, 2**16), "does not inflate"),
        (lambda r: deflated_with_sizes({"data.pkl": b""}, 2**28 + 1), "limit of 256 MiB"),
    ],
)
def test_a_bad_archive_is_refused(original, make, message):
    with pytest.raises(tvmlite.FormatError, match=message):
        load(make(records_of(original)))


class Cached(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1024, 1024)
        self.cache = torch.ones(8, 1024)

    def forward(self, x):
        return self.cache.add_(self.layer(x)).clone()


@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_large_tensors_are_the_modules_own(tmp_path, monkeypatch, has_temporary_folder):
    """Neither a change to the file nor a write in a forked child reaches them."""
    monkeypatch.setenv("TMPDIR", str(tmp_path if has_temporary_folder else tmp_path / "absent"))
    model, path, x = Cached().requires_grad_(False), tmp_path / "model.pt", torch.randn(8, 1024)
    path.write_bytes(saved(model))
    module = tvmlite.load(path)
    path.write_bytes(b"")
    if (child := os.fork()) == 0:
        try:
            module(x)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    for _ in range(2):
        compare(module(x), model(x))
    compare(torch.tensor(module.layer.weight), model.layer.weight.data)


def mapped_kilobytes():
    return int(Path("/proc/self/status").read_text().split("RssFile:")[1].split()[0])


@pytest.mark.parametrize(
    "make", [torch.nn.Linear, functools.partial(torch.nn.Conv2d, kernel_size=1)]
)
def test_a_weight_is_not_resident_beside_its_packed_copy(make):
    model = torch.nn.Sequential(*(make(2048, 2048) for _ in range(2)))
    archive, x = saved(model), torch.ones(1, 2048, 1, 1)
    before, module = mapped_kilobytes(), load(archive)
    module(x.flatten(1) if make is torch.nn.Linear else x)
    assert mapped_kilobytes() - before < 16 << 10  # of 32 MiB
