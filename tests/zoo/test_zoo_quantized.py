"""Quantised models from .pt files: torchvision's with random weights, and a BERT."""

import pytest
import torch
import torchvision
import transformers
from archive_files import load, saved
from comparison import tensors_in
from torch.ao import quantization
from zoo_harness import enliven, reference, shuffled

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

INCEPTION = {"init_weights": False, "aux_logits": False}
TORCHVISION = {
    "googlenet": INCEPTION,
    "inception_v3": INCEPTION,
    "mobilenet_v2": {},
    "mobilenet_v3_large": {},
    "resnet18": {},
    "resnet50": {},
    "shufflenet_v2_x0_5": {},
}


def assert_nearer_than_floats(scripted, exact, x, share=0.01):
    """One step at a tie grows through a network, here only to a share of what quantising costs."""
    results = load(saved(scripted))(x), reference(scripted, x), reference(scripted, shuffled(x))
    got, want, other = (next(tensors_in(result)) for result in results)
    assert not torch.equal(want, other)
    assert (got - want).norm() <= share * (exact - want).norm()


@pytest.mark.parametrize("name", TORCHVISION)
def test_torchvision(name):
    x = torch.randn(2, 3, 96, 96)
    model = enliven(getattr(torchvision.models.quantization, name)(**TORCHVISION[name]), x)
    exact = reference(model, x)
    model.fuse_model(is_qat=False)
    # The extremes stay within 7 bits, so that PyTorch's sums do not saturate.
    activations = quantization.MinMaxObserver.with_args(quant_min=0, quant_max=100)
    model.qconfig = quantization.QConfig(
        activations, quantization.default_per_channel_weight_observer
    )
    reference(quantization.prepare(model, inplace=True), x)
    # One block of Inception has results that differ by a step, and it ends at a share of 0.033.
    share = 0.05 if name == "inception_v3" else 0.01
    assert_nearer_than_floats(torch.jit.script(quantization.convert(model)), exact, x, share)


class Encodes(torch.nn.Module):
    def __init__(self):
        super().__init__()
        config = transformers.BertConfig(
            vocab_size=999,
            hidden_size=128,
            num_hidden_layers=2,
            num_attention_heads=4,
            intermediate_size=512,
        )
        self.bert = transformers.BertModel(config)

    def forward(self, tokens):
        return self.bert(tokens, token_type_ids=torch.zeros_like(tokens)).last_hidden_state


def test_bert():
    model, tokens = Encodes().eval(), torch.randint(999, (2, 24))
    kinds = {
        torch.nn.Linear: quantization.default_dynamic_qconfig,
        torch.nn.Embedding: quantization.float_qparams_weight_only_qconfig,
    }
    with torch.no_grad():
        traced = torch.jit.trace(quantization.quantize_dynamic(model, kinds), tokens)
    assert_nearer_than_floats(traced, reference(model, tokens), tokens)
