"""torch.compile(model, backend="tvmlite")"""

import copy
import gc
import importlib.metadata
import weakref
from pathlib import Path

import pytest
import torch
from comparison import compare
from exporting import assert_runs_alike, module_of
from torch import nn, randn

from tvmlite._export import backend

pytestmark = pytest.mark.filterwarnings("error:tvmlite leaves")


@pytest.fixture
def compilations(monkeypatch):
    """Weak references to the modules that the back end has made."""
    made, original = [], backend.checked_module

    def recording(instance):
        made.append(weakref.ref(module := original(instance)))
        return module

    monkeypatch.setattr(backend, "checked_module", recording)
    torch._dynamo.reset()
    return made


def compiled(model, **options):
    return torch.compile(model, backend=backend.compile_graph, **options)


def test_the_entry_point_names_the_back_end():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    line = project.partition("[project.entry-points.torch_dynamo_backends]\n")[2].splitlines()[0]
    name, value = line.replace('"', "").split(" = ")
    assert name == "tvmlite"
    assert importlib.metadata.EntryPoint(name, value, "").load() is backend.compile_graph


@torch.no_grad()
def test_weights_are_packed_once_and_again_after_any_change(compilations):
    model, x = nn.Linear(4, 3), randn(2, 4)
    ours = compiled(model)
    changes = [
        lambda: model.weight.mul_(2),
        lambda: model.weight.data[1, 2].add_(1),
        lambda: model.load_state_dict(nn.Linear(4, 3).state_dict()),
        lambda: setattr(model.bias, "data", randn(3)),
        lambda: setattr(model, "weight", nn.Parameter(randn(3, 4))),
    ]
    for count, change in enumerate([lambda: None, *changes], 1):
        change()
        for _ in range(2):
            compare(ours(x), model(x))
            model.weight.data_ptr()  # which looks like the start of a write
        assert len(compilations) == count
    gc.collect()
    assert sum(module() is not None for module in compilations) == 1

    array = model.weight.detach().numpy()
    for _ in range(2):
        compare(ours(x), model(x))
        array += 1


def test_state_and_arguments_are_written_as_sizes_change(compilations):
    def forward(m, x):
        m.cache[: x.size(0)] += x.relu_()
        return m.cache.sum(0), m.table[1]

    model = module_of(forward, cache=torch.zeros(8, 2), table=randn(3, 2))
    ours = compiled(model)
    assert_runs_alike(ours, copy.deepcopy(model), [(randn(n, 2),) for n in (2, 3, 5)])
    assert len(compilations) == 2
    assert ours(randn(4, 2))[1].data_ptr() == model.table[1].data_ptr()


def test_a_loop_may_read_the_tensor_that_it_starts_from(compilations):
    def forward(m, x):
        return torch.while_loop(lambda a: a.sum() < 9, lambda a: (a + x,), (x,))

    model = module_of(forward)
    assert_runs_alike(compiled(model), model, [(torch.ones(2),)])


def test_a_graph_that_needs_gradients_is_left_to_pytorch(compilations):
    model = nn.Linear(2, 1)
    with pytest.warns(UserWarning, match=r"needs gradients.*torch\.no_grad"):
        compiled(model)(torch.ones(2)).backward()
    assert model.weight.grad.tolist() == [[1, 1]] and not compilations


@torch.library.custom_op("tvmlite_tests::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return x * 2


double.register_fake(torch.empty_like)


def test_a_graph_that_we_cannot_run_is_left_to_pytorch(compilations):
    with pytest.warns(UserWarning, match="(?s)leaves a graph.*tvmlite_tests::double"):
        assert compiled(lambda x: double(x) + 1)(torch.ones(1)).tolist() == [3]


def test_another_default_dtype_is_left_to_pytorch(compilations):
    torch.set_default_dtype(torch.float64)
    try:
        with pytest.warns(UserWarning, match="leaves a graph.*default dtype"):
            assert compiled(lambda x: x / 3)(torch.arange(2)).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_options_reach_the_compiler_and_results_are_torch_tensors(compilations):
    assert torch.equal(
        compiled(lambda: torch.ones(2) + 1, mode="max-autotune")(), torch.full((2,), 2.0)
    )
    with pytest.raises(Exception, match="no pass is named 'magic'"):
        compiled(torch.relu, options={"disable": "magic"})(randn(2))
