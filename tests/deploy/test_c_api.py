"""What a host that knows nothing of a model can do through tvmlite.h. c_api_test.c covers memory
and threads."""

import ctypes as c
import enum
import os
import re
import stat
from typing import NamedTuple

import c_library
import numpy as np
import pytest
import torch
from c_library import LibraryError, Module, chain, check, library, needs_library, tensor_of
from torch._jit_internal import BroadcastingList2

import tvmlite

pytestmark = needs_library


class Units(enum.Enum):
    METAL = 1
    REAL = 2


class Phase(enum.Enum):
    SOLID = "s"
    GAS = "g"


class Pair(NamedTuple):
    energy: float
    count: int


class Box:
    def __init__(self, side: float, walls: list[bool]):
        self.side, self.walls = side, walls


class Host(torch.nn.Module):
    names: list[str]

    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(3, 2)
        self.cutoff, self.steps, self.names, self.phase = 5.0, 0, ["H", "O"], Phase.SOLID

    def forward(self, x, scale: float = 1.5):
        self.steps += 1
        return {"y": self.net(x).t() * scale * self.cutoff}

    @torch.jit.export
    def numbers(self, a: float, b: complex, c: int, d: bool, e: float | None, f: bool | float):
        return a, b, c, d, e, f

    @torch.jit.export
    def containers(self, a: list[float], b: Pair, c: dict[float, tuple[float, str]]):
        return a, b, c

    @torch.jit.export
    def things(self, box: Box, device: torch.device, units: Units = Units.REAL):
        return box.side / 2, box.walls, device.type, units, units == Units.METAL

    @torch.jit.export
    def window(self, size: BroadcastingList2[int]):
        return size

    @torch.jit.export
    def is_gas(self):
        return self.phase == Phase.GAS

    @torch.jit.export
    def noise(self):
        return torch.rand(4)

    @torch.jit.export
    def sparse(self, x):
        return x.to_sparse()

    @torch._jit_internal._overload_method
    def twice(self, x: int) -> int:
        pass

    @torch._jit_internal._overload_method
    def twice(self, x: str) -> str:  # noqa: F811
        pass

    def twice(self, x):  # noqa: F811
        return x + x


@pytest.fixture(scope="module")
def scripted():
    return torch.jit.script(Host())


@pytest.fixture(scope="module")
def contents(scripted):
    return scripted.save_to_buffer(_extra_files={"types": "H O"})


@pytest.fixture
def module(contents):
    return Module(contents)


def refused(words, status="ARGUMENT"):
    return pytest.raises(LibraryError, match=f"(?s)^{status}: .*{re.escape(words)}")


def test_the_version_and_the_threads():
    assert library().tvmlite_version().decode() == tvmlite.__version__
    check("set_num_threads", 3)
    assert library().tvmlite_get_num_threads() == 3
    check("set_num_threads", 1)


def test_a_description_tells_how_to_call(module, scripted):
    about = c.POINTER(c_library.Description)()
    check("describe", module, c.byref(about))
    methods = {method.name.decode(): method for method in chain(about[0].methods)}
    assert set(methods) == set(scripted._c._method_names()) and about[0].name.endswith(b"Host")
    assert [name for name, method in methods.items() if not method.is_supported] == ["sparse"]
    assert [name for name, method in methods.items() if method.uses_state] == ["forward"]
    assert methods["forward"].result[0].text == b"Dict[str, Tensor]"
    x, scale = chain(methods["forward"].parameters)
    assert (x.name, x.type[0].text, bool(x.default_value)) == (b"x", b"Tensor", False)
    assert c_library.object_of(scale.default_value[0]) == 1.5
    _, pair, _ = chain(methods["containers"].parameters)
    fields = [(item.field, item.kind) for item in chain(pair.type[0].items)]
    assert fields == [(b"energy", 4), (b"count", 3)]
    *_, units = chain(methods["things"].parameters)
    box = {"side": 1.0, "walls": []}
    assert module.call("things", box, "cpu", units.default_value[0])[3]["name"] == "REAL"

    attributes = {
        each.path.decode(): (each.type[0].text, each.is_readable, each.is_assignable)
        for each in chain(about[0].attributes)
    }
    assert attributes["steps"] == (b"int", True, True)
    assert attributes["names"] == (b"List[str]", True, False)
    assert attributes["net.weight"] == (b"Tensor", True, False)
    library().tvmlite_free_description(about)


@pytest.mark.parametrize(
    ("method", "args", "expected"),
    [
        ("numbers", (2, 3, True, 5, 1, 7), (2.0, 3 + 0j, 1, True, 1.0, 7.0)),
        ("numbers", (True, 0.5, 4, False, None, True), (1.0, 0.5 + 0j, 4, False, None, True)),
        (
            "containers",
            ((1, 2.5), [3, 4], {5: [6, "é"]}),
            ([1.0, 2.5], (3.0, 4), {5.0: (6.0, "é")}),
        ),
        (
            "things",
            ({"side": 3, "walls": [1, 0]}, "cpu", "METAL"),
            (1.5, [True, False], "cpu", {"name": "METAL", "value": 1}, True),
        ),
        ("twice", (4,), 8),
        ("twice", ("ab",), "abab"),
    ],
)
def test_arguments_take_the_declared_types(module, method, args, expected):
    assert repr(module.call(method, *args)) == repr(expected)


@pytest.mark.parametrize(
    ("method", "args", "words"),
    [
        ("numbers", (1, 1, 1.0, 1, 1, 1), "'c' as int"),
        ("numbers", (1j, 1, 1, 1, 1, 1), "'a' as float"),
        ("containers", ([], [1], {}), "'b' as Pair"),
        ("things", ({"side": "wide"}, "cpu"), "'box' as Box"),
        ("things", ({1: 2}, "cpu"), "'box' as Box"),
        ("things", ({}, "cpu", "SI"), "'units' as Units"),
        ("things", ({}, "cpu", {"name": "SI", "value": 3}), "'units' as Units"),
        ("twice", (None,), "needs the argument 'x'"),
        ("noise", (1,), "at most 0 arguments"),
    ],
)
def test_arguments_that_do_not_fit(module, method, args, words):
    with refused(words):
        module.call(method, *args)


def test_a_number_stands_for_a_broadcasting_list(scripted, tmp_path):
    tvmlite.compile(scripted).save(tmp_path / "host.tvml")  # a .pt file forgets the length
    assert Module(tmp_path / "host.tvml").call("window", 3) == [3, 3]


def test_an_object_that_lacks_a_field(module):
    with pytest.raises(LibraryError, match="side"):
        module.call("things", {}, "cpu")


def test_attributes_and_extra_files(module, contents, scripted):
    assert (module["cutoff"], module["names"], module["net.in_features"]) == (5.0, ["H", "O"], 3)
    np.testing.assert_array_equal(module["net.bias"], scripted.net.bias.detach())
    assert c_library.result_of("extra_files", module) == {"types": "H O"}
    assert c_library.result_of("extra_files", Module(scripted.save_to_buffer())) == {}
    for path, words in [("width", "no attribute"), ("net", "is an object"), ("", "is an object")]:
        with refused(words):
            module[path]
    with refused("option 'mutable' set to 'cutoff'"):
        module["cutoff"] = 1.0
    with refused("'steps' needs its value as int"):
        module["steps"] = 0.5

    module = Module(contents, ("mutable", "cutoff"), ("mutable", "net"), ("mutable", "phase"))
    bias = np.arange(4, dtype=np.float32)
    module["cutoff"], module["net.bias"] = 2, bias[::-2]
    module["phase"] = {"name": "GAS", "value": "g"}
    bias[:] = 0
    result = module.call(None, np.zeros((1, 3), np.float32), 1)
    assert result["y"].tolist() == [[6], [2]] and module["steps"] == 1 and module.call("is_gas")


def test_options(contents):
    with refused("to_sparse", "UNSUPPORTED"):
        Module(contents, ("methods", "sparse"))
    lenient = Module(contents, ("methods", "sparse"), ("strict", "false"))
    with refused("has: sparse"):
        lenient.call("noise")
    assert Module(contents, ("disable", tvmlite.passes()[0])).call("twice", 1) == 2
    for option, words in [
        (("speed", "high"), "no option is named 'speed'"),
        (("strict", "no"), "'true' or 'false'"),
        (("disable", "all"), "no pass is named 'all'"),
        (("weights", "int3"), "int8"),
        (("mutable", "width"), "no such attribute"),
    ]:
        with refused(words):
            Module(contents, option)
    with refused("", "FORMAT"):
        Module(contents[:-30])


def test_weights_are_narrowed_as_in_python(tmp_path):
    torch.jit.script(torch.nn.Linear(256, 256)).save(path := tmp_path / "linear.pt")
    x = torch.randn(2, 256).numpy()
    narrowed = Module(path, ("weights", "int4")).call(None, x)
    np.testing.assert_array_equal(narrowed, tvmlite.load(path, weights="int4")(x))
    assert not np.allclose(narrowed, Module(path).call(None, x), atol=1e-3)


def test_saving_replaces_a_file_whole_or_not_at_all(module, tmp_path):
    path, link = tmp_path / "model.tvml", tmp_path / "link"
    link.symlink_to(path.name)
    check("save", module, link)
    path.chmod(0o640)
    module["steps"] = 7
    check("save", module, link)
    with refused("module is NULL"):
        check("save", None, path)
    with refused("No such file", "IO"):
        check("save", module, tmp_path / "absent" / "model.tvml")
    assert sorted(os.listdir(tmp_path)) == ["link", "model.tvml"] and link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert Module(path)["steps"] == tvmlite.load(path).steps == 7


def test_a_seed_gives_the_numbers_that_it_gives_in_python(module, scripted):
    library().tvmlite_manual_seed(c.c_uint64(11))
    tvmlite.manual_seed(11)
    np.testing.assert_array_equal(module.call("noise"), tvmlite.compile(scripted).noise())


def test_copying_a_tensor():
    source, target = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((3, 2))
    check("copy_tensor", c.byref(tensor_of(target)), c.byref(tensor_of(source.T)))
    np.testing.assert_array_equal(target, source.T)
    for to, words in [(target, "shape"), (source[::-1], "overlaps")]:
        with refused(words):
            check("copy_tensor", c.byref(tensor_of(to)), c.byref(tensor_of(source)))


def slope(x):
    return torch.autograd.grad([(x * x).sum()], [x])[0]


def test_a_script_may_expect_its_argument_to_require_gradients():
    module, x = Module(torch.jit.script(slope).save_to_buffer()), np.arange(3.0)
    tracked = c_library.Value(c_library.REQUIRING_GRAD, tensor=tensor_of(x))
    assert module.call(None, tracked).tolist() == [0, 2, 4]
    with refused("require", "EXECUTION"):
        module.call(None, x)
    with refused("not floating"):
        module.call(None, c_library.Value(tracked.kind, tensor=tensor_of(np.arange(3))))


def test_gradients_of_a_result_with_a_structure(module, scripted):
    x, weights = torch.randn(4, 3, requires_grad=True), torch.randn(2, 4)
    (expected,) = torch.autograd.grad(scripted(x)["y"], x, weights)
    result, pullback = c.POINTER(c_library.Value)(), c.c_void_p()
    args = c_library.values_of([x.detach().numpy()])
    check("vjp", module, None, args, c.c_size_t(1), c.byref(result), c.byref(pullback))

    def pull(cotangent):
        return c_library.result_of("pull", pullback, c_library.values_of([cotangent]))

    of_x, of_scale = pull({"y": weights.numpy()})
    np.testing.assert_allclose(of_x, expected, 1e-5, 1e-6)
    assert of_scale is None and not pull({})[0].any()
    with refused("needs a dict"):
        pull(1.0)
    library().tvmlite_free_pullback(pullback)
    library().tvmlite_free_result(result)


class Quantizer(torch.nn.Module):
    def forward(self, x):
        return torch.quantize_per_tensor(x, 0.5, 3, torch.quint8)

    @torch.jit.export
    def restore(self, x):
        return x.dequantize()


def test_a_quantized_tensor_is_a_dict_both_ways():
    module = Module(torch.jit.script(Quantizer()).save_to_buffer())
    parts = module.call("forward", np.array([-1, 2], np.float32))
    assert (parts["integers"].tolist(), parts["scale"], parts["zero_point"]) == ([1, 7], 0.5, 3)
    assert module.call("restore", parts).tolist() == [-1, 2]
    for wrong in ({}, parts | {"zero_point": 300}):
        with refused("'x' as Tensor"):
            module.call("restore", wrong)
