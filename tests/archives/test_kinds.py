"""A file that holds no program for us is named for what it is, by `load` and `compile` alike."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import tarfile

import pytest
import torch
from archive_files import Model, holding, load, records_of, saved, zipped

import tvmlite


def torch_saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def in_tar(contents):
    file, entry = io.BytesIO(), tarfile.TarInfo("model.pt")
    entry.size = len(contents)
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(contents))
    return file.getvalue()


def packaged(model):
    file = io.BytesIO()
    with torch.package.PackageExporter(file) as exporter:
        exporter.extern("**")
        exporter.save_pickle("model", "data.pkl", model)
    return file.getvalue()


def without(contents, name):
    return zipped({key: value for key, value in records_of(contents).items() if key != name})


LAYER = torch.nn.Linear(1, 1)
LEGACY = {"_use_new_zipfile_serialization": False}
KINDS = [
    (lambda _: b"", "empty"),
    (lambda _: torch_saved(LAYER.state_dict()), "state dict.* torch.jit.script"),
    (lambda _: torch_saved(LAYER.state_dict(), **LEGACY), "state dict"),
    (lambda _: torch_saved({"epoch": 3, "model": LAYER}), "pickled nn.Module.* torch.load"),
    (lambda _: torch_saved(LAYER, **LEGACY), "pickled nn.Module"),
    (lambda _: pickle.dumps({"a": 1}), "Python pickle"),
    (lambda _: packaged(LAYER), "torch.package.*PackageImporter"),
    (lambda _: zipped({"model.json": "{}", "version": "1"}), "PyTorch 1.2.* save it again"),
    (lambda _: holding(b"ctorch.jit\nnnapiLoweredModule\n"), "delegate.* before to_backend"),
    (lambda _: b"\x20\0\0\0PTMF" + bytes(30), "flatbuffer"),
    (lambda _: b"\x1c\0\0\0ET12eh00" + bytes(30), r"ExecuTorch program \(.pte\)"),
    (lambda _: b"\x08\x08\x12\x07pytorch", "ONNX"),
    (lambda _: struct.pack("<Q", 2) + b"{}", "safetensors.* load the weights"),
    (lambda _: struct.pack("<Q", 0x280) + b'{"w":', "safetensors"),
    (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    (lambda _: b"\xef\xbb\xbf\r\n<!DOCTYPE html><html>", "HTML.* download it again"),
    (lambda _: b"404: Not Found", "not a TorchScript file"),
    (gzip.compress, "gzip. Unpack"),
    (bz2.compress, "bzip2"),
    (lzma.compress, "xz"),
    (in_tar, "tar archive"),
    (lambda model: zipped({"model.pt": model}, ""), "ZIP archive .*'model.pt'.* unzip"),
    (lambda _: zipped({}), "empty ZIP"),
    (lambda model: model[: len(model) // 2], "truncated"),
    (lambda model: without(model, "constants.pkl"), "'constants.pkl' is missing"),
    (lambda model: without(model, "data.pkl"), "'data.pkl' is missing"),
    (lambda model: without(model, "data/0"), "'data/0' is missing"),
    (lambda model: zipped(records_of(model) | {"byteorder": "big"}), "big-endian"),
]


@pytest.fixture(scope="module")
def model():
    return saved(Model())


@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
@pytest.mark.parametrize(("make", "message"), KINDS, ids=[message for _, message in KINDS])
def test_the_message_names_the_kind(model, tmp_path, make, message):
    path = tmp_path / "file.pt"
    path.write_bytes(make(model))
    for way_in in (tvmlite.load, tvmlite.compile):
        with pytest.raises(tvmlite.FormatError, match=f"file.pt: .*{message}"):
            way_in(path)


def test_the_content_decides_and_not_the_name(model, tmp_path):
    (tmp_path / "script.tvml").write_bytes(model)
    load(model).save(tmp_path / "compiled.pt")
    for name in ("script.tvml", "compiled.pt"):
        assert tvmlite.load(tmp_path / name).conf == tvmlite.compile(tmp_path / name).conf == 0.25


def test_a_file_is_read_from_its_position(model, tmp_path):
    path = tmp_path / "bundle"
    path.write_bytes(b"header" + model)
    with path.open("rb") as file:
        assert file.read(6) and tvmlite.load(file).conf == 0.25
        with pytest.raises(tvmlite.FormatError, match=r"seek\(0\)"):
            tvmlite.load(file)
    path.write_bytes(gzip.compress(model))
    with gzip.open(path) as file:
        assert tvmlite.compile(file).conf == 0.25
