"""What is stored beside a program stays reachable, and is not kept twice."""

import io
import pickle
import sys

import numpy as np
import pytest
import torch
from archive_files import EXTRA_FILES, Model, X, load, saved
from comparison import compare

import tvmlite


def contents_of(module):
    file = io.BytesIO()
    module.save(file)
    return file.getvalue()


FRONT_ENDS = {"live": tvmlite.compile, "file": lambda m, **options: load(saved(m), **options)}
ROUND_TRIPS = {
    "as made": lambda module: module,
    "saved twice": lambda module: load(contents_of(load(contents_of(module)))),
    "pickled": lambda module: pickle.loads(pickle.dumps(module)),
}
each_front_end = pytest.mark.parametrize("make", FRONT_ENDS.values(), ids=FRONT_ENDS)
each_round_trip = pytest.mark.parametrize("again", ROUND_TRIPS.values(), ids=ROUND_TRIPS)


@each_front_end
@each_round_trip
def test_attributes_read_as_on_a_script_module(make, again):
    model = Model().eval()
    module = again(make(model))
    module(X)
    for name in ("names", "anchors", "conf", "limit", "corner", "training"):
        assert getattr(module, name) == getattr(model, name)
    assert (module.calls, module.corner.y, module.stride.tolist()) == (1, 2.5, [8, 16])
    assert (module.encoder.width, module.encoder.kind) == (4, "tiny")
    layers = module.encoder.layers
    for layer in (layers[0], layers[-2], layers["0"], getattr(layers, "0"), next(iter(layers))):
        np.testing.assert_array_equal(layer.weight, model.encoder.layers[0].weight.data)
    assert len(layers) == 2 and len(layers[1:]) == 1 and "1" in layers and layers[0]
    assert {"stride", "encoder", "save"} <= set(dir(module)) and "width" in dir(module.encoder)
    assert not hasattr(module, "absent") and not hasattr(module.encoder, "absent")
    assert list(module.attributes) == ["calls"]


@each_front_end
def test_no_assignment_is_lost(make):
    module = make(Model())
    module.calls = 7
    module(X)
    assert module.calls == 8
    for owner, name in [(module, "names"), (module.encoder, "width"), (module.encoder, "kind")]:
        with pytest.raises(AttributeError, match="mutable"):
            setattr(owner, name, 1)
    with pytest.raises(ValueError, match="read-only"):
        module.stride[0] = 1
    with pytest.raises(TypeError, match="torch.jit.export"):
        module.encoder(X)


@each_front_end
def test_a_mutable_attribute_has_its_declared_type(make):
    model = Model().requires_grad_(False)
    module = make(model, mutable=["conf", "limit"])
    module.conf = model.conf = -9
    module.limit = 3
    compare(module(X), model(X))
    assert (type(module.conf), module.limit) == (float, 3)
    with pytest.raises(TypeError, match=r"Optional\[int\]"):
        module.limit = "many"


@each_round_trip
def test_extra_files(again):
    assert tvmlite.extra_files(again(load(saved(Model(), EXTRA_FILES)).copy())) == EXTRA_FILES
    assert sys.getsizeof(again(load(saved(Model(), {"large": bytes(10**6)})))) > 10**6
    assert tvmlite.extra_files(again(tvmlite.compile(Model()))) == {}


class Normalised(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.plain, self.raw, self.unread = (torch.randn(128, 128) for _ in range(3))

    def forward(self, x):
        return x @ self.plain.t() @ (self.raw / self.raw.norm())


@each_front_end
@each_round_trip
def test_each_weight_is_kept_once(make, again):
    model = Normalised()
    module = again(make(model))
    assert 3 < len(contents_of(module)) / model.plain.nbytes < 3.1
    np.testing.assert_array_equal(module.plain, model.plain)
    np.testing.assert_array_equal(module.unread, model.unread)
    with pytest.raises(AttributeError, match=r"raw was folded .* mutable=\['raw'\]"):
        module.raw  # noqa: B018
    np.testing.assert_array_equal(again(make(model, mutable="raw")).raw, model.raw)
    assert len(contents_of(make(model, methods="forward"))) / model.plain.nbytes < 2.1
