"""Writes .tvml files from docs/format.md alone: for files that `save` never would, and quickly."""

import struct
import zlib
from dataclasses import dataclass

import numpy as np

MAGIC = b"\x89TVML\r\n\x1a"
ANY, NONE, BOOL, INT, FLOAT, COMPLEX, _, STRING, DEVICE, TENSOR, LIST, TUPLE = range(12)
KINDS = {type(None): NONE, bool: BOOL, int: INT, float: FLOAT, str: STRING, np.ndarray: TENSOR}
DTYPES = dict(
    zip(
        "uint8 int8 int16 int32 int64 float16 float32 float64 - complex64 complex128 bool".split(),
        range(12),
    )
)


def number(*values):
    out = bytearray()
    for value in values:
        while value >= 0x80:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def signed(value):
    return number(2 * value if value >= 0 else -2 * value - 1)


def with_checksum(contents):
    return contents + struct.pack("<I", zlib.crc32(contents))


def seal(program, data=b"", version=1, sizes=None):
    sizes = sizes or (len(program), len(data))
    start = with_checksum(MAGIC + struct.pack("<I", version))
    header = with_checksum(start + struct.pack("<QQI", *sizes, zlib.crc32(program)))
    return header + program + with_checksum(data)


@dataclass(frozen=True)
class Variable:
    index: int


@dataclass(frozen=True)
class Encoded:
    """A value, already as bytes."""

    contents: bytes


class Writer:
    """A module with one method, `forward`, whose arguments all have defaults."""

    def __init__(self):
        self.strings, self.storages, self.types, self.shared, self.operators = [], [], [], [], []
        self.data = b""
        self.arguments, self.parameters, self.nodes = [], [], []
        self.variable_count = 0
        self.parameters.append(self.definition(ANY))

    @staticmethod
    def enter(table, entry):
        if entry not in table:
            table.append(entry)
        return table.index(entry)

    def string(self, text):
        return self.enter(self.strings, number(len(text.encode())) + text.encode())

    def name(self, text):
        return number(1 + self.string(text))

    def type(self, kind, *items):
        return self.enter(self.types, number(kind, 0, len(items), *items, 0))

    def share(self, entry):
        self.shared.append(entry)
        return Encoded(number(9, len(self.shared) - 1))

    def tensor(self, array, sizes=None, strides=None, offset=0):
        self.storages.append(number(array.nbytes, 1))
        self.data += array.tobytes()
        sizes = array.shape if sizes is None else sizes
        strides = strides or [stride // array.itemsize for stride in array.strides]
        dims = b"".join(number(size) + signed(stride) for size, stride in zip(sizes, strides))
        start = number(10, len(self.storages) - 1, offset, DTYPES[array.dtype.name], 0, len(sizes))
        return self.share(start + dims)

    def value(self, value):
        if isinstance(value, np.ndarray):
            value = self.tensor(value)
        if isinstance(value, (list, tuple)):
            items = b"".join(map(self.value, value))
            value = self.share(number(11 if isinstance(value, list) else 12, len(value)) + items)
        if isinstance(value, Encoded):
            return value.contents
        if value is None or isinstance(value, bool):
            return number(0 if value is None else 1 + value)
        if isinstance(value, str):
            return number(7 if value == "cpu" else 6, self.string(value))
        if isinstance(value, int):
            return number(3) + signed(value)
        return number(4) + struct.pack("<d", value)

    def definition(self, kind):
        self.variable_count += 1
        return number(self.type(kind), 0)

    def argument(self, default):
        """Comes before any node."""
        kind = KINDS.get(type(default), ANY)
        start = self.name(f"a{len(self.arguments)}") + number(self.type(kind), 0, 1)
        self.arguments.append(start + self.value(default))
        self.parameters.append(self.definition(kind))
        return Variable(self.variable_count - 1)

    def operand(self, item):
        if isinstance(item, Variable):
            return number(2 + item.index)
        return number(0) + self.value(item) + self.definition(KINDS.get(type(item), ANY))

    def operands(self, items):
        return number(len(items)) + b"".join(map(self.operand, items))

    def call(self, schema, inputs, kinds=(TENSOR,)):
        start = number(1, self.enter(self.operators, self.name(schema))) + self.operands(inputs)
        self.nodes.append(start + number(0, 0, len(kinds)) + b"".join(map(self.definition, kinds)))
        return [Variable(self.variable_count - len(kinds) + i) for i in range(len(kinds))]

    def program(self, result):
        def table(entries):
            return number(len(entries)) + b"".join(entries)

        graph = table(self.parameters) + b"".join(self.nodes) + number(0) + self.operands([result])
        method = self.name("forward") + number(1) + table(self.arguments) + number(self.type(ANY))
        root = self.share(number(14, self.string("Root"), 0))
        module = number(1, 0, 0) + root.contents + number(0) + table([method + graph])
        tables = (self.strings, self.storages, self.types, self.shared, self.operators, [])
        return b"".join(map(table, tables)) + module

    def file(self, result):
        return seal(self.program(result), self.data)
