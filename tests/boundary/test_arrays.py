"""Arrays as people hold them: what is shared, what is copied, and what is refused."""

import functools
import gc
import sys
import weakref
from typing import List

import numpy as np
import pytest
import torch

import tvmlite

compiled = functools.cache(tvmlite.compile)


def add_one(x):
    return x + 1


def increment(x):
    x.add_(1)


def first_row(x):
    return x[0]


def identity(x):
    return x


def strides_of(x):
    return x.stride()


def are_same(a, b):
    return a is b


def write_then_read(a, b):
    a.add_(1)
    return b * 1


def write_then_raise(x):
    x.add_(1)
    raise ValueError("too late")


def address(array):
    return array.data_ptr() if isinstance(array, torch.Tensor) else array.ctypes.data


def grid():
    return np.arange(24, dtype=np.float32).reshape(4, 6)


def unaligned():
    array = np.zeros(97, np.uint8)[1:].view(np.float32).reshape(4, 6)
    array[...] = grid()
    return array


def record_field(fields, **options):
    array = np.zeros((4, 6), np.dtype(fields, **options))["x"]
    array[...] = grid()
    return array


class Subclass(np.ndarray):
    pass


ADDRESSABLE = {
    "contiguous": grid,
    "fortran": lambda: np.asfortranarray(grid()),
    "sliced": lambda: grid()[1:, ::2],
    "reversed": lambda: grid()[::-1, ::-2],
    "subclass": lambda: grid().view(Subclass),
    "aligned field": lambda: record_field([("tag", "u1"), ("x", "f4")], align=True),
}
COPIED = {
    "byte-swapped": lambda: grid().astype(">f4"),
    "unaligned": unaligned,
    "packed field": lambda: record_field([("tag", "u1"), ("x", "f4")]),
    "complex field": lambda: record_field([("tag", "f4"), ("x", "c8")]),
}
DTYPES = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]


@pytest.mark.parametrize("kind", [*ADDRESSABLE, *COPIED])
def test_every_kind_of_array_is_read_and_written(kind):
    x = (ADDRESSABLE | COPIED)[kind]()
    expected = np.array(x) + 1
    result = compiled(add_one)(x)
    assert type(result) is np.ndarray and np.array_equal(result, expected)
    compiled(increment)(x)
    assert np.array_equal(x, expected)
    with pytest.raises(tvmlite.ExecutionError, match="too late"):
        compiled(write_then_raise)(x)
    assert np.array_equal(x, expected + 1)


@pytest.mark.parametrize("kind", ADDRESSABLE)
def test_a_view_of_an_argument_has_its_address(kind):
    x = ADDRESSABLE[kind]()
    row = compiled(first_row)(x)
    assert type(row) is np.ndarray
    assert (address(row), row.strides) == (address(x), x.strides[1:])


def test_a_result_is_handed_over():
    def twice(x):
        y = x + 1
        return y, y[1], y

    y, row, again = tvmlite.compile(twice)(grid())
    assert address(row) == address(y) + y.strides[0]
    assert again is y and not y.flags.owndata
    y.flags.writeable = False
    y.flags.writeable = True


def test_a_result_outlives_later_calls_and_its_module():
    module = tvmlite.compile(add_one)
    result = module(grid())
    for _ in range(10):
        module(np.zeros((4, 6), np.float32))
    del module
    gc.collect()
    compiled(add_one)(np.zeros((4, 6), np.float32))
    assert np.array_equal(result, grid() + 1)


def test_a_view_keeps_its_argument_alive_and_nothing_else_does():
    x = grid().copy()
    watch = weakref.ref(x)
    compiled(add_one)(x)
    row = compiled(first_row)(x)
    del x
    assert watch() is not None and np.array_equal(row, grid()[0])
    del row
    assert watch() is None


def test_calls_leave_reference_counts_alone():
    x = grid()
    before = sys.getrefcount(x)
    compiled(identity)(x)
    with pytest.raises(tvmlite.ExecutionError):
        compiled(write_then_raise)(x)
    with pytest.raises(TypeError):
        compiled(are_same)(x, "no tensor")
    gc.collect()
    assert sys.getrefcount(x) == before


@pytest.mark.parametrize("make", [grid, lambda: torch.ones(4, 6)])
def test_feeding_views_back_piles_up_no_owners(make):
    def whole(x):
        return x[:]

    module, x = tvmlite.compile(whole), make()
    x = module(x)
    early = weakref.ref(x)
    x = module(module(x))
    assert early() is None


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_survive(dtype):
    x = np.ones((2, 3), dtype)
    assert compiled(first_row)(x).dtype == x.dtype
    assert compiled(first_row)(torch.from_numpy(x)).dtype == getattr(torch, dtype)
    assert compiled(first_row)(Exporter(x)).dtype == x.dtype


def test_dtypes_that_we_lack_are_named():
    with pytest.raises(TypeError, match="'x' has dtype object"):
        compiled(identity)(np.ones(2, object))
    with pytest.raises(tvmlite.UnsupportedError, match="17 dimensions"):
        compiled(identity)(np.ones((1,) * 17))


@pytest.mark.parametrize(
    "x", [np.array(2.0), np.float32(2), np.int16(2), np.zeros((0, 3)), np.broadcast_to(2, (3, 2))]
)
def test_degenerate_arrays(x):
    result = compiled(add_one)(x)
    assert type(result) is np.ndarray
    assert (result.dtype, result.shape) == (x.dtype, x.shape) and np.array_equal(result, x + 1)


def test_strides_are_taken_verbatim():
    x = np.lib.stride_tricks.as_strided(grid(), (1, 3, 1), (400, 4, 28))
    assert compiled(strides_of)(x) == [100, 1, 7]
    assert compiled(strides_of)(torch.zeros(9).as_strided((1, 3, 1), (100, 1, 7))) == [100, 1, 7]


def test_memory_maps(tmp_path):
    grid().tofile(tmp_path / "grid")
    compiled(increment)(np.memmap(tmp_path / "grid", np.float32, "r+"))
    read_only = np.memmap(tmp_path / "grid", np.float32, "r")
    assert np.array_equal(compiled(add_one)(read_only), grid().ravel() + 2)
    with pytest.raises(tvmlite.ExecutionError, match="read-only"):
        compiled(increment)(read_only)


@pytest.mark.parametrize("make", [grid, unaligned])
def test_read_only_arrays_stay_so(make):
    x = make()
    x.flags.writeable = False
    with pytest.raises(tvmlite.ExecutionError, match="Argument 'x' is read-only"):
        compiled(increment)(x)
    assert np.array_equal(x, grid())
    assert not compiled(first_row)(x).flags.writeable


def test_one_object_is_one_tensor():
    x = grid()
    assert compiled(are_same)(x, x) and not compiled(are_same)(x, x[:])
    assert compiled(identity)(x) is x


def test_identity_holds_among_many_arguments():
    def reverse(xs: List[torch.Tensor]):
        return xs[0] is xs[-1], xs[40] is xs[-2], xs[::-1]

    arrays = [grid() for _ in range(50)]
    arrays += [arrays[40], arrays[0]]
    first, second, back = tvmlite.compile(reverse)(arrays)
    assert first and second and all(a is b for a, b in zip(back, arrays[::-1]))


def test_overlapping_arguments_see_each_others_writes():
    x = grid()
    assert np.array_equal(compiled(write_then_read)(x[1:], x.T), (x := np.array(x)).T)
    assert np.array_equal(x[1:], grid()[1:] + 1)


def test_partial_overlap_raises_as_in_pytorch():
    def add(a, b):
        a.add_(b)

    x = grid().ravel()
    with pytest.raises(tvmlite.ExecutionError, match="single memory location"):
        tvmlite.compile(add)(x[1:], x[:-1])


def test_a_written_copy_that_overlaps_is_refused():
    x = grid().astype(">f4")
    with pytest.raises(tvmlite.UnsupportedError, match="'a', which shares memory with 'b'"):
        compiled(write_then_read)(x[1:], x[:2])
    assert np.array_equal(compiled(write_then_read)(x[:, ::2], x[:, 1::2]), grid()[:, 1::2])
    assert np.array_equal(x[:, ::2], grid()[:, ::2] + 1)


def test_an_argument_keeps_its_shape_and_its_extent():
    def transpose(x):
        x.t_()

    def beyond(x):
        return x.as_strided([12], [1])

    with pytest.raises(tvmlite.UnsupportedError, match="argument's shape"):
        tvmlite.compile(transpose)(grid())
    with pytest.raises(tvmlite.ExecutionError, match="out of bounds"):
        tvmlite.compile(beyond)(grid()[0])


def test_float64_into_a_float32_network_names_the_argument():
    module = tvmlite.compile(torch.nn.Linear(6, 2))
    with pytest.raises(tvmlite.ExecutionError, match=r"'input' is float64.*astype\(np.float32\)"):
        module(np.ones((4, 6)))


@torch.no_grad()
def test_torch_tensors_give_torch_tensors():
    x = torch.nn.Parameter(torch.arange(6.0).reshape(2, 3))
    result = compiled(add_one)(x)
    assert type(result) is torch.Tensor and not result.requires_grad and torch.equal(result, x + 1)
    assert address(compiled(first_row)(x.T)) == address(x)
    assert compiled(identity)(x) is x
    assert type(compiled(write_then_read)(torch.ones(2), grid()[::-1])) is torch.Tensor


def test_a_write_to_a_torch_tensor_reaches_autograd():
    x = torch.ones(3, requires_grad=True)
    loss = (x * x).sum()
    with torch.no_grad():
        compiled(increment)(x)
    assert x.tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_torch_view_keeps_its_storage_offset():
    def from_start(x):
        return x.storage_offset(), x.as_strided([2], [1], 0)

    offset, start = tvmlite.compile(from_start)(torch.arange(6)[2:])
    assert (offset, start.tolist()) == (2, [0, 1])


def test_an_unaligned_torch_tensor_is_copied_and_written_back():
    x = torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1)
    compiled(increment)(x)
    assert x.tolist() == [1, 1]


def test_lazily_conjugated_tensors():
    base = torch.tensor([1 + 2j, 3 - 4j])
    assert torch.equal(compiled(add_one)(base.conj()), base.conj() + 1)
    compiled(increment)(base.conj().imag)
    assert base.tolist() == [1 + 1j, 3 - 5j]


def test_bfloat16_arrays_of_ml_dtypes():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = grid().astype(bfloat16)
    compiled(increment)(x[:, ::2])
    result = compiled(add_one)(x)
    expected = torch.from_numpy(grid()).bfloat16()
    expected[:, ::2] += 1
    assert result.dtype == bfloat16 and result.tolist() == (expected + 1).tolist()
    assert np.shares_memory(compiled(first_row)(x), x) and compiled(add_one)(bfloat16(2)) == 3
    unaligned = np.frombuffer(bytearray(5), bfloat16, offset=1)
    compiled(increment)(unaligned)
    assert unaligned.tolist() == [1, 1]


def test_bfloat16_otherwise_needs_a_torch_caller(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)

    def narrow(x):
        return x.to(torch.bfloat16)

    x = torch.arange(3, dtype=torch.bfloat16)
    result = compiled(add_one)(x)
    assert result.dtype == torch.bfloat16 and torch.equal(result, x + 1)
    with pytest.raises(tvmlite.UnsupportedError, match="NumPy has no bfloat16"):
        tvmlite.compile(narrow)(grid())


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: torch.ones(2, device="meta"), r"\.cpu\(\)"),
        (lambda: torch.ones(2).to_sparse(), r"\.to_dense\(\)"),
        (lambda: torch.ones(2, 2).to_sparse_csr(), r"\.to_dense\(\)"),
        (lambda: torch.ones(2).to_mkldnn(), r"\.to_dense\(\)"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)]), "nested"),
        (lambda: torch.ones(2, dtype=torch.float8_e5m2), "float8_e5m2"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_tensors_are_refused_with_advice(make, advice):
    with pytest.raises(tvmlite.UnsupportedError, match=advice):
        compiled(identity)(make())


class Exporter:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_an_unversioned_dlpack_tensor_is_read_only():
    x = grid()
    with pytest.raises(tvmlite.ExecutionError, match="'x' is read-only"):
        compiled(increment)(OldExporter(x))
    assert not compiled(first_row)(OldExporter(x)).flags.writeable and np.array_equal(x, grid())


@pytest.mark.parametrize("exporter", [Exporter, OldExporter])
def test_dlpack_producers_are_shared(exporter):
    x = grid()[1:, ::2]
    watch = weakref.ref(x)
    compiled(increment)(Exporter(x))
    row = compiled(first_row)(exporter(x))
    assert address(row) == address(x) and np.array_equal(row, grid()[1, ::2] + 1)
    del x, row
    assert watch() is None


def test_a_read_only_dlpack_tensor_is_not_written():
    x = grid()
    x.flags.writeable = False
    with pytest.raises(tvmlite.ExecutionError, match="read-only"):
        compiled(increment)(Exporter(x))
