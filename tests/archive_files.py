"""Makes TorchScript archives for tests, and takes them apart and together again."""

import importlib.util
import io
import struct
import zipfile
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional

import torch

import tvmlite

SILERO = Path(importlib.util.find_spec("silero_vad").origin).parent / "data/silero_vad.jit"
X = torch.tensor([[0.5, -1.0, 2.0]])
EXTRA_FILES = {"config.txt": b'{"names": ["cat"]}', "labels/caf\xe9.bin": b"\0\xff"}


class Point(NamedTuple):
    x: int
    y: float


class Encoder(torch.nn.Module):
    kind: torch.jit.Final[str]

    def __init__(self):
        super().__init__()
        self.kind, self.width = "tiny", 4
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU())

    def forward(self, x):
        return self.layers(x)


class Model(torch.nn.Module):
    names: Dict[int, str]
    anchors: List[List[float]]
    limit: Optional[int]
    corner: Point

    def __init__(self):
        super().__init__()
        self.encoder = Encoder()
        self.register_buffer("stride", torch.tensor([8.0, 16.0]))
        self.names, self.anchors = {0: "cat", 1: "caf\xe9"}, [[1.5, 2.0], []]
        self.conf, self.calls, self.limit, self.corner = 0.25, 0, None, Point(1, 2.5)

    def forward(self, x):
        self.calls += 1
        y = self.encoder(x)
        return y * (y > self.conf)


def saved(model, extra_files=None):
    file = io.BytesIO()
    scripted = model if hasattr(model, "save") else torch.jit.script(model)
    torch.jit.save(scripted, file, extra_files or {})
    return file.getvalue()


def load(contents, **options):
    return tvmlite.load(io.BytesIO(contents), **options)


def records_of(contents):
    """By name, without the root folder."""
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(records, root="archive/", compression=zipfile.ZIP_STORED, comment=b""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.comment = comment
        for name, content in records.items():
            archive.writestr(zipfile.ZipInfo(root + name), content, compression)
    return file.getvalue()


def directory_entries(contents):
    """The offset of each entry of the central directory."""
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        at, count = archive.start_dir, len(archive.infolist())
    for _ in range(count):
        yield at
        at += 46 + sum(struct.unpack_from("<3H", contents, at + 28))


def with_field(contents, offset, value):
    """Overwrites the bytes at `offset` in every entry of the central directory."""
    changed = bytearray(contents)
    for at in directory_entries(contents):
        changed[at + offset : at + offset + len(value)] = value
    return bytes(changed)


def without_checksums(contents):
    """So that a changed byte gets past the zip reader."""
    return with_field(contents, 16, bytes(4))


def text(string):
    """In a pickle."""
    return b"X" + struct.pack("<I", len(string)) + string.encode()


def tensor(sizes, strides, offset=0, count=6, kind="Float", key="0", device="cpu", flags=b""):
    """In a pickle, over the storage of `holding`."""

    def number(value):
        return b"\x8a\x08" + struct.pack("<q", value)

    def numbers(values):
        return b"(" + b"".join(map(number, values)) + b"t"

    storage = b"(%sctorch\n%sStorage\n%s%s%stQ" % (
        text("storage"),
        kind.encode(),
        text(key),
        text(device),
        number(count),
    )
    layout = number(offset) + numbers(sizes) + numbers(strides)
    hooks = b"\x89ccollections\nOrderedDict\n)R"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + hooks + flags + b"tR"


HOLDER = b"""class Holder(Module):
  __parameters__ = []
  __buffers__ = []
  value : Any
  def forward(self: __torch__.Holder) -> int:
    return 1
"""


def holder_pickle(value):
    return b"\x80\x02c__torch__\nHolder\n)\x81}(" + text("value") + value + b"ub."


def holding(value):
    """An archive whose attribute `value` is what these opcodes make. Its storage counts 0 to 5."""
    return zipped(
        {
            "version": b"3\n",
            "code/__torch__.py": HOLDER,
            "constants.pkl": b"\x80\x02).",
            "data.pkl": holder_pickle(value),
            "data/0": struct.pack("<6f", *range(6)),
        }
    )
