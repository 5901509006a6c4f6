"""Files of old versions, whose operators had other meanings, and files made for other hardware."""

import re

import pytest
import torch
import torch.nn.functional as F
from archive_files import load, records_of, saved, zipped
from comparison import compare_programs
from saved_code import assert_file_matches, load_in_torch, with_forward
from torch import Tensor, nn

import tvmlite

INTS, FLOATS = torch.tensor([7, -7, 3]), torch.tensor([7.0, -7.0, 3.0])
IMAGE = torch.linspace(-3, 9, 2 * 4 * 5 * 6).sin().view(2, 4, 5, 6) * 4


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    "expression",
    [
        "torch.div(x, y)",
        "torch.div(x, 2)",
        "torch.div(x, 2.)",
        "torch.div(x, torch.item(torch.max(y)))",
        "torch.div_(torch.to(x, 6, False, True), y)",
        "torch.div(x, y, out=torch.zeros([3]))",
        "torch.div(x, y, rounding_mode='floor')",
        "__torch__.halve(x)",
    ],
)
def test_division_has_the_meaning_of_its_version(expression, version):
    rest = "def halve(x: Tensor) -> Tensor:\n  return torch.div(x, 2)\n"
    archive = with_forward(
        "x: Tensor, y: Tensor", "Tensor", f"return {expression}", rest=rest, version=version
    )
    assert_file_matches(archive, (INTS, INTS - 1), (INTS, FLOATS - 1), (FLOATS, INTS - 1))


@pytest.mark.parametrize(
    ("version", "expression"),
    [
        (3, "torch.div_(x, 2)"),
        (3, "torch.div_(x, torch.abs(x))"),
        (4, "torch.full([2], 3)"),
        (4, "torch.full([2], 3, dtype=3)"),
        (5, "torch.full([2], 3)"),
        (7, "torch.linspace(0, 1)"),
        (7, "torch.linspace(0, 1, None, dtype=7)"),
        (7, "torch.linspace(0, 1, out=torch.zeros([100]))"),
        (8, "torch.logspace(0, 1, None, 2.)"),
        (9, "torch.gelu(torch.to(x, 6))"),
    ],
)
def test_other_operators_have_the_meaning_of_their_version(version, expression):
    archive = with_forward("x: Tensor", "Tensor", f"return {expression}", version=version)
    assert_file_matches(archive, (INTS,))


@pytest.mark.parametrize(
    "arguments",
    [
        "x, None, 2., 'nearest', None",
        "x, 7, None, 'area', None",
        "x, [3, 8], None, 'bilinear', True",
        "x, None, [0.7, 1.3], 'bicubic', False",
        "x, None, 1.3, 'bilinear', False, False",
        "torch.select(x, 0, 0), None, 1.5, 'linear', None",
        "torch.unsqueeze(x, 0), 3, None, 'trilinear', False",
    ],
)
def test_the_interpolation_of_old_scripts(arguments):
    body = f"return torch.__interpolate({arguments})"
    assert_file_matches(with_forward("x: Tensor", "Tensor", body, version=1), (IMAGE,))


@pytest.mark.parametrize(
    "expression",
    [
        *(f"torch.{name}(3, x)" for name in "add sub mul div eq ne lt le gt ge".split()),
        "torch.floordiv(x, 2)",
        "torch.floordiv(x, x)",
        "torch.new_zeros(x, torch.list_with_default([2], [1, 3]))",
        "torch.tensor(torch.ord(ops.prim.StringIndex('abc', -1)))",
    ],
)
def test_what_pytorch_defines_in_torchscript(expression):
    assert_file_matches(with_forward("x: Tensor", "Tensor", f"return {expression}"), (INTS,))


PAIRS = IMAGE.view(8, 3, 5, 2)


def pairs(spectrum):
    return torch.view_as_real(spectrum).contiguous()


@pytest.mark.parametrize(
    ("expression", "today"),
    {
        "torch.frobenius_norm(x)": torch.norm,
        "torch.max_values(x, [1], True)": lambda x: x.amax(1, True),
        "torch.min_values(x, [0, 2])": lambda x: x.amin((0, 2)),
        "(torch.solve(torch.select(x, 0, 0), torch.add(torch.eye(5), 1)))[0]": lambda x: (
            torch.linalg.solve(torch.eye(5) + 1, x[0])
        ),
        "(torch.symeig(torch.narrow(x, 2, 0, 2)))[0]": lambda x: torch.linalg.eigh(
            x[:, :, :2], "U"
        )[0],
        "torch.fft(x, 2)": lambda x: pairs(torch.fft.fft2(torch.view_as_complex(x))),
        "torch.ifft(x, 1, True)": lambda x: pairs(
            torch.fft.ifft(torch.view_as_complex(x), norm="ortho")
        ),
        "torch.rfft(x, 3)": lambda x: pairs(torch.fft.rfftn(x, dim=(1, 2, 3))),
        "torch.rfft(x, 1, False, False)": lambda x: pairs(torch.fft.fft(x)),
        "torch.irfft(torch.rfft(x, 2), 2, False, True, [5, 2])": torch.clone,
        "torch.irfft(torch.rfft(x, 2, True, False), 2, True, False)": torch.clone,
    }.items(),
)
def test_operators_that_pytorch_has_dropped(expression, today):
    module = load(with_forward("x: Tensor", "Tensor", f"return {expression}", version=2))
    compare_programs(module, today, (PAIRS,))


BYTES = "torch.to(torch.gt(x, 0), 0)"
WAVES = (IMAGE.view(2, -1) * 1000).sin()


def spectrum(x):
    return torch.stft(x, 16, 4, window=torch.hann_window(16), center=False, return_complex=True)


@pytest.mark.parametrize(
    ("expression", "today"),
    {
        f"torch.masked_fill(x, {BYTES}, 2)": lambda x: x.masked_fill(x > 0, 2),
        f"torch.masked_fill_(x, {BYTES}, torch.min(x))": lambda x: x.masked_fill_(x > 0, x.min()),
        f"torch.masked_select(x, {BYTES})": lambda x: x[x > 0],
        f"torch.masked_scatter(x, {BYTES}, x)": lambda x: x.masked_scatter(x > 0, x),
        "torch.stft(x, 16, 4, 16, torch.hann_window(16), False, True)": lambda x: (
            torch.view_as_real(spectrum(x))
        ),
        "torch.istft(torch.view(x, [5, 24, 2]), 8, 2, 8, torch.ones([8]))": lambda x: torch.istft(
            torch.view_as_complex(x.view(5, 24, 2)), 8, 2, 8, torch.ones(8)
        ),
    }.items(),
)
def test_what_pytorch_now_refuses_runs_in_a_file_from_before(expression, today):
    old = with_forward("x: Tensor", "Tensor", f"return {expression}", version=3)
    compare_programs(load(old), today, (WAVES,))
    new = zipped({**records_of(old), "byteorder": "little"})
    with pytest.raises(RuntimeError):
        load_in_torch(new)(WAVES.clone())
    with pytest.raises(tvmlite.ExecutionError):
        load(new)(WAVES.clone())


def test_a_newer_version_is_refused():
    with pytest.raises(tvmlite.FormatError, match="version 11"):
        load(with_forward("x: int", "int", "return x", version=11))


def edited(archive, edit):
    return zipped({name: edit(name, text) for name, text in records_of(archive).items()})


@pytest.mark.parametrize("keeps_debug_records", [True, False])
def test_the_numbers_of_a_trace_promote_as_numbers(keeps_debug_records):
    traced = torch.jit.trace(lambda x: x * 0.5, INTS)
    records = records_of(saved(traced))
    kept = {name: records[name] for name in records if keeps_debug_records or "debug" not in name}
    compare_programs(load(zipped(kept)), traced, (INTS,))


def test_a_trace_from_a_gpu_runs_on_the_cpu():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Conv2d(4, 3, 3), nn.BatchNorm2d(3))

        def forward(self, x):
            y = self.layers(x.to("cpu"))
            return y + torch.arange(y.shape[-1], device=x.device) + torch.ones_like(y)

    def move(name, text):
        if name.endswith(".py"):
            return text.replace(b'torch.device("cpu")', b'torch.device("cuda:0")')
        return text.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0") if name == "data.pkl" else text

    traced = torch.jit.trace(Model().eval(), IMAGE)
    archive = edited(saved(traced), move)
    assert archive.count(b"cuda:0") >= 3
    compare_programs(load(archive), traced, (IMAGE,))


def mixed_precision(x):
    with torch.autocast("cuda", torch.float16):
        return x @ x.t()


def mixed_precision_as_it_was_spelled(x):
    with torch.cuda.amp.autocast():
        return x @ x.t()


@pytest.mark.parametrize("function", [mixed_precision, mixed_precision_as_it_was_spelled])
def test_an_autocast_for_a_gpu_does_nothing(function):
    assert_file_matches(saved(function), (WAVES,))
    compare_programs(tvmlite.compile(function), torch.jit.script(function), (WAVES,))


def test_convolutions_that_were_fused_for_cudnn():
    window = "[1, 1], [1, 1], [1, 1], 1"
    body = f"""
        y = torch.cudnn_convolution_relu(x, w, b, {window})
        z = torch.cudnn_convolution_add_relu(y, w, x, 2, b, {window})
        return torch.cudnn_convolution(z, w, [0, 0], [2, 2], [1, 1], 1, False, False, True)
    """

    def plain(x, w, b):
        y = F.conv2d(x, w, b, padding=1).relu()
        return F.conv2d((F.conv2d(y, w, b, padding=1) + 2 * x).relu(), w, stride=2)

    module = load(with_forward("x: Tensor, w: Tensor, b: Tensor", "Tensor", body))
    compare_programs(module, plain, (IMAGE, torch.randn(4, 4, 3, 3), torch.randn(4)))


# The installed PyTorch cannot write or read packed layers, so these classes have the same states,
# and take their names afterwards.


class LinearOpContext:
    def __init__(self, state: tuple[Tensor, Tensor | None, float | None, float | None]):
        self.state = state

    def __getstate__(self):
        return self.state

    def __setstate__(self, state: tuple[Tensor, Tensor | None, float | None, float | None]):
        self.state = state


Convolution = tuple[Tensor, Tensor, list[int], list[int], list[int], int, float, float]
Transposed = tuple[Tensor, None, list[int], list[int], list[int], list[int], int, int, None]


class Conv2dOpContext:
    def __init__(self, state: Convolution):
        self.state = state

    def __getstate__(self):
        return self.state

    def __setstate__(self, state: Convolution):
        self.state = state


class TransposeConv2dOpContext:
    def __init__(self, state: Transposed):
        self.state = state

    def __getstate__(self):
        return self.state

    def __setstate__(self, state: Transposed):
        self.state = state


class Mobile(nn.Module):
    def __init__(self):
        super().__init__()
        for each in LinearOpContext, Conv2dOpContext, TransposeConv2dOpContext:
            torch.jit.script(each)
        filters, bias = torch.randn(6, 2, 3, 2), torch.randn(6)
        self.a = Conv2dOpContext((filters, bias, [1, 2], [2, 1], [2, 1], 2, 0.0, 6.0))
        self.b = TransposeConv2dOpContext(
            (filters, None, [2, 2], [1, 0], [1, 0], [1, 2], 3, 0, None)
        )
        self.c = LinearOpContext((torch.randn(3, 9), None, None, None))

    def forward(self, x):
        x = F.conv2d(x, self.a.state[0], self.a.state[1], [1, 2], [2, 1], [2, 1], 2).clamp(0, 6)
        x = F.conv_transpose2d(x, self.b.state[0], None, [2, 2], [1, 0], [1, 0], 3, [1, 2]).relu()
        return F.linear(x, self.c.state[0])


MOBILE_CODE = """class Mobile(Module):
  a : __torch__.torch.classes.xnnpack.Conv2dOpContext
  b : __torch__.torch.classes.xnnpack.TransposeConv2dOpContext
  c : __torch__.torch.classes.xnnpack.LinearOpContext
  def forward(self: __torch__.test_versions.Mobile, x: Tensor) -> Tensor:
    y = ops.prepacked.conv2d_transpose_clamp_run(ops.prepacked.conv2d_clamp_run(x, self.a), self.b)
    return ops.prepacked.linear_clamp_run(y, self.c)
"""


def test_packed_layers_become_ordinary_operators():
    def pack(name, text):
        if name.endswith("test_versions.py"):
            return MOBILE_CODE
        return re.sub(rb"test_versions(\n\w+OpContext\n)", rb"torch.classes.xnnpack\1", text)

    scripted = torch.jit.script(Mobile())
    module = load(edited(saved(scripted), pack))
    compare_programs(module, scripted, (IMAGE,))
    assert not {"prim::GetAttr", "prim::If"} & set(module.op_counts())


def test_layers_that_are_packed_at_run_time():
    body = """
        packed = ops.prepacked.linear_clamp_prepack(w, None, -1., 2)
        return ops.prepacked.linear_clamp_run(x, packed)
    """
    module = load(with_forward("x: Tensor, w: Tensor", "Tensor", body))
    compare_programs(module, lambda x, w: F.linear(x, w).clamp(-1, 2), (IMAGE, torch.randn(2, 6)))
