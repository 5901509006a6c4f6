"""The pickle reader: the values that it builds, and that it builds nothing else."""

import pickle
import random

import numpy as np
import pytest
import torch
from archive_files import holding, load, saved, tensor, text

import tvmlite


def value_of(opcodes):
    return load(holding(opcodes)).value


def random_value(rng, depth=0):
    def items():
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(5))]

    makers = [
        lambda: rng.choice([None, True, False, float("inf"), -0.0, "", "caf\xe9\0"]),
        lambda: rng.randrange(-(2 ** (bits := rng.randrange(64))), 2**bits),
        lambda: rng.uniform(-1e9, 1e9),
        lambda: complex(rng.random(), 2),
        items,
        lambda: tuple(items()),
        lambda: items() * 2,
        lambda: {rng.choice([str, int])(i): item for i, item in enumerate(items())},
    ]
    return rng.choice(makers[: 4 if depth > 3 else None])()


def test_values_come_back_as_python_pickled_them():
    rng = random.Random(0)
    for _ in range(20):
        value = [random_value(rng) for _ in range(20)]
        assert repr(value_of(pickle.dumps(value, 2)[2:-1])) == repr(value)


def test_a_view_of_a_storage_from_a_gpu_lands_on_the_cpu():
    view = value_of(tensor([2, 2], [1, 3], offset=1, device="cuda:1"))
    assert view.tolist() == [[1, 4], [2, 5]] and view.strides == (4, 12)
    assert str(value_of(b"ctorch\ndevice\n" + text("cuda:0") + b"\x85R")) == "cpu"
    assert value_of(tensor([0, 3], [3, 1], offset=9, count=0, key="absent")).shape == (0, 3)


class Tensors(torch.nn.Module):
    def __init__(self, **tensors):
        super().__init__()
        vars(self).update(tensors)

    def forward(self):
        return 1


def test_every_dtype_and_lazy_sign_is_read():
    names = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
    names += " complex64 complex128"
    tensors = {name: torch.arange(3).to(getattr(torch, name)) for name in names.split()}
    waves = torch.randn(2, 3, dtype=torch.complex64)
    tensors |= {"conjugate": waves.conj()[:, 1:], "negative": waves.clone()._neg_view()}
    module = load(saved(Tensors(**tensors)))
    for name, expected in tensors.items():
        expected = expected.resolve_conj().resolve_neg().numpy()
        np.testing.assert_array_equal(getattr(module, name), expected, strict=True)


class Graph(Tensors):
    @torch.jit.export
    def degrees(self):
        return self.edges.sum(0)


def test_a_tensor_that_we_cannot_hold_matters_only_if_it_is_read():
    module = load(saved(Graph(edges=torch.eye(2).to_sparse())))
    assert module() == 1
    with pytest.raises(tvmlite.UnsupportedError, match="a sparse tensor"):
        module.degrees()


def test_nothing_that_a_file_names_is_called(tmp_path):
    folder = tmp_path / "made"
    with pytest.raises(tvmlite.FormatError, match="os.mkdir.* data only"):
        value_of(b"cos\nmkdir\n" + text(str(folder)) + b"\x85R")
    assert not folder.exists()


def doubling(times):
    return b")q\0" + b"".join(b"h%c\x86q%c" % (i, i + 1) for i in range(times))


@pytest.mark.parametrize(
    ("opcodes", "message"),
    [
        (b"]q\0h\0a", "holds itself"),
        (b"]q\0]h\0aa", "holds itself"),
        (b"c__torch__\nHolder\n)\x81q\0}" + text("value") + b"h\0sb", "holds itself"),
        (b")" + b"\x85" * 100_000, "256 levels"),
        (b"]" * 100_000 + b"a" * 99_999, "256 levels"),
        (doubling(60), "67108864 parts"),
        (b"h\7", "has not made"),
        (b"Nr\xff\xff\xff\x7f", "out of order"),
        (b"X\xff\xff\xff\xff", "ends early"),
        (b"\x8a\x09" + bytes(9), "more than 64 bits"),
        (b"\x95", "opcode"),
        (b"\x87", "lacks an operand"),
        (b"K\0)R", "wrong arguments"),
        (b"N)\x81", "no class"),
        (tensor([7], [1]), "does not fit its storage"),
        (tensor([1], [1], offset=6), "does not fit its storage"),
        (tensor([1], [1], offset=-1), "does not fit its storage"),
        (tensor([2**62, 2**62], [0, 0]), "does not fit its storage"),
        (tensor([2], [-1], offset=1), "malformed"),
        (tensor([1], [1], count=7), "too short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_pickle_is_refused(opcodes, message):
    with pytest.raises(tvmlite.FormatError, match=message):
        value_of(opcodes)
