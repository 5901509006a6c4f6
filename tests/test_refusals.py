"""What `compile` says about models that it cannot take, and about likely mistakes."""

import warnings

import numpy as np
import pytest
import torch
from torch import nn

import tvmlite

X = torch.ones(2, 3)


class Holds(nn.Module):
    def __init__(self, weight, used=True):
        super().__init__()
        self.weight = weight
        self.used = used

    def forward(self, x):
        return x + self.weight if self.used else x


@torch.jit.ignore
def in_python(x):
    return x


def calls_python(x):
    return in_python(x)


def autocasts(x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return x @ x.t()


def packs_as_of_old(x):
    return torch.fbgemm_pack_gemm_matrix_fp16(x)


def mkldnn():
    return torch.jit.optimize_for_inference(torch.jit.script(nn.Conv2d(1, 1, 1).eval()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: packs_as_of_old, "compile the float model"),
        (mkldnn, "before torch.jit.optimize_for_inference"),
        (lambda: calls_python, r"in_python(.|\n)*torch.jit.unused"),
        (lambda: autocasts, "remove the block"),
        (lambda: Holds(X.to_sparse()), "to_dense"),
        (lambda: Holds(X.to("meta")), r"\.cpu\(\)"),
        (lambda: Holds(X.to(torch.float8_e5m2)), "float8_e5m2"),
    ],
)
def test_refusal_says_what_to_do(make, advice):
    with pytest.raises(tvmlite.UnsupportedError, match=advice):
        tvmlite.compile(make())


def test_a_weight_that_only_dead_code_reads_is_no_obstacle():
    assert tvmlite.compile(Holds(X.to_sparse(), used=False))(X) is not None


def test_every_device_is_the_cpu():
    def program(x):
        ones = torch.ones([3], device="cuda:1", pin_memory=True)
        moved = x.pin_memory().cuda().to("mps").to(torch.device("cuda"), torch.float64)
        return moved + ones + torch.tensor([1], device="cuda"), str(moved.device)

    total, device = tvmlite.compile(program)(X)
    assert device == "cpu" and torch.equal(total, X.double() + 2)


def test_torch_save_is_refused_when_it_is_reached():
    def program(x):
        torch.save(x, "never.pt")

    compiled = tvmlite.compile(program)
    with pytest.raises(tvmlite.UnsupportedError, match=r"torch\.save is not supported"):
        compiled(X)


def test_every_missing_operator_is_listed_with_its_line():
    def program(x):
        y = x.to_mkldnn()
        return y.to_sparse()

    with pytest.raises(tvmlite.UnsupportedError) as caught:
        tvmlite.compile(program)
    assert len(caught.value.operators) == 2
    line = program.__code__.co_firstlineno
    for expected in (__file__, f"line {line + 1}", "y = x.to_mkldnn()", "return y.to_sparse()"):
        assert expected in str(caught.value)


@pytest.mark.parametrize("convert", [torch.jit.script, lambda m: torch.jit.trace(m, X)])
def test_error_names_the_submodule(convert):
    compiled = tvmlite.compile(convert(nn.Sequential(nn.ReLU(), nn.Sequential(Holds(X + 1)))))
    with pytest.raises(tvmlite.ExecutionError, match=r"(?s)(?=.*1\.0)(?=.*x \+ self.weight)"):
        compiled(torch.ones(5))


def test_error_in_pytorchs_own_layer_shows_the_line_that_calls_it():
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.project = nn.Linear(4, 2)

        def forward(self, x):
            return self.project(x)

    with pytest.raises(tvmlite.ExecutionError, match=r"return self\.project\(x\)"):
        tvmlite.compile(Head())(X)


@pytest.mark.parametrize("layer", [nn.Dropout, lambda: nn.BatchNorm1d(3)])
def test_training_mode_warns(layer):
    with pytest.warns(UserWarning, match=r"\.eval\(\)") as caught:
        tvmlite.compile(nn.Sequential(layer()))
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tvmlite.compile(nn.Sequential(layer()).eval())
        tvmlite.compile(nn.Linear(3, 3))


def test_other_objects_are_named_for_what_they_are():
    linear = nn.Linear(2, 2)
    for given, name in [
        (linear.state_dict(), "state_dict"),
        (nn.Linear, "an instance"),
        (linear.forward, "compile its module"),
        (3, "not int"),
    ]:
        with pytest.raises(TypeError, match=name):
            tvmlite.compile(given)


def test_a_model_that_cannot_be_scripted_is_pointed_to_tracing():
    def program(*xs):
        return xs

    with pytest.raises(tvmlite.UnsupportedError, match="torch.jit.trace"):
        tvmlite.compile(program)


def test_mistakes_with_a_compiled_module_say_what_to_do(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2)).eval()
    compiled, x = tvmlite.compile(model), np.ones((1, 3, 2, 2), np.float32)
    for mistake, error, message in [
        (lambda: compiled.eval(), AttributeError, "on the PyTorch module, before you compile"),
        (lambda: compiled.encode(x), AttributeError, "methods are forward.*torch.jit.export"),
        (lambda: compiled(x.astype(float)), tvmlite.ExecutionError, r"astype\(np.float32\)"),
        (lambda: compiled(x[0]), tvmlite.ExecutionError, "expected 4D input"),
        (lambda: compiled(x.T), tvmlite.ExecutionError, r"\[2, 2, 3, 1\]"),
        (lambda: compiled(x.tolist()), TypeError, "argument 'input' must be Tensor"),
        (lambda: compiled(image=x), TypeError, "image"),
        (lambda: tvmlite.compile(tmp_path / "absent.pt"), FileNotFoundError, "absent.pt"),
    ]:
        with pytest.raises(error, match=message):
            mistake()
