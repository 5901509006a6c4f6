"""The option `weights`, and models whose own weights have 16 bits."""

import copy
import io
import pickle
import struct
import zlib

import numpy as np
import pytest
import torch
from comparison import assert_same
from torch import nn

import tvmlite
from tvmlite._cli import main

WIDTHS = ["float16", "bfloat16", "int8", "int4"]
HALVES = [torch.float16, torch.bfloat16]
# Of the float32 file, and the relative error of a few layers.
SIZES = {"float16": 0.56, "bfloat16": 0.56, "int8": 0.35, "int4": 0.23}
ERRORS = {"float16": 1e-3, "bfloat16": 1e-2, "int8": 2e-2, "int4": 0.25}


def saved(module):
    file = io.BytesIO()
    module.save(file)
    return file.getvalue()


def error_of(got, want):
    got, want = (torch.as_tensor(each).detach().double() for each in (got, want))
    return float((got - want).norm() / want.norm())


class Products(nn.Module):
    """Each spelling of a product, with all that a region can take in after it."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(100, 250), nn.Linear(100, 250, bias=False)
        self.matrix = nn.Parameter(torch.randn(250, 96) / 16)
        self.other = nn.Parameter(torch.randn(96, 128) / 10)
        self.bias = nn.Parameter(torch.randn(128))

    def forward(self, x):
        hidden = torch.relu(self.first(x) * 0.3) + self.second(x)
        return torch.addmm(self.bias, torch.tanh(hidden @ self.matrix), self.other)


class Recurrences(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(96, 96, bidirectional=True, proj_size=64)
        self.cell, self.step = nn.GRUCell(128, 96), nn.Linear(128, 96)

    def forward(self, x):
        steps = self.lstm(x)[0]
        state = torch.zeros(x.size(1), 96, dtype=x.dtype)
        for i in range(steps.size(0)):
            state = self.cell(steps[i], state) + self.step(steps[i])
        return state


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
        self.cross = nn.MultiheadAttention(128, 2, batch_first=True)

    def forward(self, x):
        memory = self.layer(x)
        return self.cross(x, memory, memory)[0]


def convolutions():
    return nn.Sequential(
        nn.Conv2d(3, 72, 3, padding=1),
        nn.Conv2d(72, 100, 3, padding=1),
        nn.BatchNorm2d(100),
        nn.ReLU(),
        nn.Conv2d(100, 384, 1),
        nn.Conv2d(384, 384, 3, groups=384),
        nn.Conv2d(384, 64, 3, groups=2),
        nn.ConvTranspose2d(64, 16, 2),
    )


MODELS = {
    "products": (Products, (5, 100)),
    "recurrences": (Recurrences, (4, 2, 96)),
    "attention": (Attention, (2, 5, 128)),
    "convolutions": (convolutions, (1, 3, 8, 8)),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    torch.manual_seed(0)
    make, shape = MODELS[request.param]
    model = make().eval()
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.weight, 0.5, 2)
    return model, torch.jit.script(model), torch.randn(shape)


@pytest.mark.parametrize("width", WIDTHS)
def test_layers_are_narrowed(case, width):
    model, scripted, x = case
    narrow = tvmlite.compile(scripted, weights=width)
    got = narrow(x)
    with torch.no_grad():
        assert 1e-6 < error_of(got, model(x)) < ERRORS[width]
    explanation = narrow.explain()
    assert f" is {width}" in explanation
    assert "on each call" not in explanation and "separate operators" not in explanation

    file = saved(narrow)
    weight_bytes = 4 * sum(parameter.numel() for parameter in model.parameters())
    program_bytes = struct.unpack_from("<Q", file, 16)[0]
    assert len(file) - program_bytes < SIZES[width] * weight_bytes
    assert torch.equal(tvmlite.load(io.BytesIO(file))(x), got)
    # The plain operators leave the activations in float32.
    plain = tvmlite.load(io.BytesIO(file), optimize=False)(x)
    assert error_of(got, plain) < (2e-2 if width == "int4" else 2e-4)


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_widths_round_as_pytorch_does(dtype):
    model = Products().eval()
    narrow = tvmlite.compile(model, weights=str(dtype).removeprefix("torch."))
    for parameter in model.parameters():
        if parameter.dim() == 2:
            parameter.data = parameter.data.to(dtype).float()
    for rows in (1, 9):
        x = torch.randn(rows, 100)
        torch.testing.assert_close(narrow(x), model(x).detach())


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_models_are_packed(case, dtype):
    model, _, x = case
    model, x = copy.deepcopy(model).to(dtype), x.to(dtype)
    compiled = tvmlite.compile(model)
    with torch.no_grad():
        assert error_of(compiled(x), model(x)) < 4 * torch.finfo(dtype).eps
    assert "aten::linear declined" not in compiled.explain()
    assert "not packed" not in compiled.explain()


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("rows", [1, 7])
def test_16_bit_models_round_after_each_operator(dtype, rows):
    """Sums of whole numbers are exact in float32, so only the rounding can differ."""

    class Residual(nn.Linear):
        def forward(self, x):
            product = nn.functional.linear(x, self.weight, self.bias)
            return nn.functional.leaky_relu(product * 0.3 + x, 0.1)

    model = Residual(300, 300).to(dtype)
    for parameter in model.parameters():
        parameter.data = torch.randint(-30, 31, parameter.shape).to(dtype)
    model.weight.data[0, 0] = torch.inf
    x = torch.randint(1, 20, (rows, 300)).to(dtype)
    assert torch.equal(tvmlite.compile(model)(x), model(x))


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_networks_round_after_each_layer(dtype):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.wide, self.deep = nn.Conv2d(64, 64, 3, padding=1), nn.Conv2d(64, 64, 3, groups=64)

        def forward(self, x):
            y = torch.relu(self.wide(x) * 0.3 + x)
            return torch.cat([self.deep(nn.functional.pad(y.floor(), (1, 1, 1, 1))), y], 1)

    model = Block().to(dtype)
    for parameter in model.parameters():
        parameter.data = torch.randint(-3, 4, parameter.shape).to(dtype)
    x = torch.randint(-20, 20, (2, 64, 6, 5)).to(dtype)

    def convolve(layer, x):
        return copy.deepcopy(layer).float()(x.float()).to(dtype)

    y = torch.relu(convolve(model.wide, x) * 0.3 + x)
    want = torch.cat([convolve(model.deep, nn.functional.pad(y.floor(), (1, 1, 1, 1))), y], 1)
    compiled = tvmlite.compile(model)
    assert torch.equal(compiled(x), want)
    assert "tl::convolutional_network" in compiled.ir() and "declined" not in compiled.explain()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_other_dtypes_are_narrowed_and_keep_theirs(dtype):
    model, x = Products().to(dtype), torch.randn(3, 100).to(dtype)
    narrow = tvmlite.compile(model, weights="int8")
    assert narrow(x).dtype == dtype and error_of(narrow(x), model(x)) < 3e-2
    assert "is int8" in narrow.explain() and "separate operators" not in narrow.explain()


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(300, 128)

    def forward(self, tokens):
        return self.table(tokens)

    @torch.jit.export
    def logits(self, x):
        return x @ self.table.weight.t()


@pytest.mark.parametrize("width", WIDTHS)
def test_an_embedding_and_a_product_share_one_copy(width):
    model = Tied()
    narrow = tvmlite.compile(model, weights=width)
    table = narrow(torch.arange(300))
    assert error_of(table, model.table.weight) < ERRORS["int8" if width == "int4" else width]
    torch.testing.assert_close(narrow.logits(torch.eye(128)).t(), table)
    assert len(saved(narrow)) < max(SIZES[width], SIZES["int8"]) * 4 * table.numel()
    tokens = torch.tensor([[299, 0], [17, 17]], dtype=torch.int32).t()
    assert torch.equal(narrow(tokens), table[tokens])
    assert narrow(tokens[:0]).shape == (0, 2, 128)
    for bad in (torch.tensor([300]), torch.tensor([-1]), torch.tensor([0.0])):
        with pytest.raises(tvmlite.ExecutionError):
            narrow(bad)


@pytest.mark.parametrize("width, most", [("int8", 0.0056), ("int4", 0.077)])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e20])
def test_the_error_of_normal_weights(width, most, scale):
    """Levels that are symmetric and just span each group give 0.0053 and 0.086."""
    table = nn.Embedding.from_pretrained(torch.randn(64, 512) * scale)
    table.weight[3] = table.weight[5, 32:64] = 0
    got = tvmlite.compile(table, weights=width)(torch.arange(64))
    assert error_of(got, table.weight) < most
    assert not got[3].any() and not got[5, 32:64].any()


@pytest.mark.parametrize(
    "width, value, reason",
    [
        ("float16", 7e4, "beyond the range"),
        ("bfloat16", torch.nan, "an infinity or a NaN"),
        ("int8", torch.inf, "an infinity or a NaN"),
        ("int4", -3e38, "beyond the range"),
    ],
)
def test_weights_that_cannot_be_narrowed_stay(width, value, reason):
    model = nn.Linear(64, 100)
    model.weight.data[77, 5] = value
    assert_same(model, torch.rand(3, 64), weights=width)
    explanation = tvmlite.compile(model, weights=width).explain()
    assert "stays float32" in explanation and reason in explanation


def test_a_constant_that_is_split_in_proportion_is_folded():
    class Parts(nn.Linear):
        def forward(self, x, size: int):
            first, rest = self.weight.split([size, size * 2])
            return x @ first.t(), x @ rest.t()

    model, x = Parts(4, 12), torch.rand(2, 4)
    assert "aten::split" not in tvmlite.compile(model).ir()
    assert_same(model, x, 4)
    assert_same(model, x, 3, raises=True)


def test_small_weights_and_state_stay():
    assert_same(nn.Linear(8, 8), torch.rand(3, 8), weights="int4")
    assert "no memory to save" in tvmlite.compile(nn.Linear(8, 8), weights="int4").explain()
    assert_same(nn.Linear(64, 64), torch.rand(3, 64), weights="int4", mutable=["weight"])


def test_a_declined_call_raises_as_pytorch_does():
    narrow = tvmlite.compile(nn.Linear(64, 64), weights="int8")
    assert narrow(torch.rand(0, 64)).shape == (0, 64)
    for bad in (torch.rand(2, 63), torch.rand(2, 64).double()):
        with pytest.raises(tvmlite.ExecutionError):
            narrow(bad)


@pytest.mark.parametrize("bad", ["int3", "float32", "", 8, np.int8])
def test_an_unknown_width_lists_the_choices(bad):
    with pytest.raises(ValueError, match="float16, bfloat16, int8, int4"):
        tvmlite.compile(nn.ReLU(), weights=bad)


def test_every_source_gives_the_same_module(tmp_path):
    model, x = Products().eval(), torch.randn(2, 100)
    narrow = tvmlite.compile(model, weights="int8")
    torch.jit.script(model).save(tmp_path / "model.pt")
    tvmlite.compile(model).save(tmp_path / "wide.tvml")
    for other in (
        tvmlite.load(tmp_path / "model.pt", weights="int8"),
        tvmlite.load(tmp_path / "wide.tvml", weights="int8"),
        tvmlite.load(io.BytesIO(saved(narrow)), weights="int4"),
        pickle.loads(pickle.dumps(narrow)),
    ):
        assert torch.equal(other(x), narrow(x))
        assert len(saved(other)) < 1.05 * len(saved(narrow))
        assert np.array_equal(other.first.bias, model.first.bias.detach())


def damaged(file, old, new):
    """With its checksums mended."""
    file = file.replace(old, new, 1)
    end = 40 + struct.unpack_from("<Q", file, 16)[0]
    header = file[:32] + struct.pack("<I", zlib.crc32(file[40:end]))
    header += struct.pack("<I", zlib.crc32(header))
    return io.BytesIO(header + file[40:-4] + struct.pack("<I", zlib.crc32(file[end:-4])))


def test_damaged_narrow_weights_are_format_errors():
    model = nn.Linear(64, 64)
    model.weight.data[0, 0] = 1234.5
    file = saved(tvmlite.compile(model, weights="int8"))
    for old, new in [
        (b"int8", b"int4"),
        (b"int8", b"int7"),
        (struct.pack("<f", 1234.5), struct.pack("<f", np.nan)),
        (struct.pack("<f", 1234.5), struct.pack("<f", -1)),
    ]:
        with pytest.raises(tvmlite.FormatError, match="narrow weight"):
            tvmlite.load(damaged(file, old, new))


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    torch.jit.script(Products()).save("model.pt")
    assert main(["check", "model.pt", "random:4x100", "--seconds", "0"]) == 0
    rows = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines()[2:]}
    assert list(rows) == ["original", *WIDTHS]
    for width in WIDTHS:
        assert float(rows[width][1]) < SIZES[width] * float(rows["original"][1])
        assert 0 < float(rows[width][3].rstrip("%")) / 100 < ERRORS[width]

    assert main(["check", "model.pt", "--weights", "int4"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == rows["int4"][:3]
    assert main(["compile", "model.pt", "--weights", "int4"]) == 0
    assert " ".join(rows["int4"][1:3]) in capsys.readouterr().out


def test_an_exported_program_is_narrowed():
    model, x = Products().eval(), torch.randn(2, 100)
    program = torch.export.export(model, (x,))
    narrow = tvmlite.compile(program, weights="int8")
    assert torch.equal(narrow(x), tvmlite.compile(model, weights="int8")(x))
    assert len(saved(narrow)) < SIZES["int8"] * len(saved(tvmlite.compile(program)))


def test_gradients_pass_through_narrow_weights():
    model, x = Products().eval(), torch.randn(3, 100)
    cotangent = torch.randn(3, 128)
    _, pullback = tvmlite.vjp(tvmlite.compile(model, weights="float16"), x)
    want = torch.autograd.functional.vjp(model, x, cotangent)[1]
    assert error_of(pullback(cotangent)[0], want) < 0.05
