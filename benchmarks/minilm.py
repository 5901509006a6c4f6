"""Races the pretrained all-MiniLM-L6-v2, traced, on a short and a long sentence.

python benchmarks/minilm.py [--threads N] [--goal RATIO]
"""

import argparse
import functools
import sys
import warnings

import torch
from race import race
from torch import Tensor, nn
from transformers import AutoModel

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
RUNNERS = ["torchscript", "onnxruntime", "openvino", "tvmlite"]


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(MODEL)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state


def traced(model: Encoder, tokens: int) -> tuple[nn.Module, tuple[Tensor, Tensor]]:
    ids = torch.randint(model.bert.config.vocab_size, (1, tokens))
    args = ids, torch.ones_like(ids)
    return torch.jit.trace(model, args, check_trace=False), args


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--goal", type=float, default=0, help="the ratio to reach")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    model, ratios = Encoder().eval(), []
    print(f"{'ms':12}" + "".join(f"{name:>13}" for name in RUNNERS) + "  over onnxruntime")
    for tokens in (16, 128):
        times = race(functools.partial(traced, model, tokens), RUNNERS, options.threads, False)
        ours, theirs = times["tvmlite"], times["onnxruntime"]
        ratios.append(theirs / ours if isinstance(ours, float) and isinstance(theirs, float) else 0)
        cells = (
            f"{t * 1e3:13.3f}" if isinstance(t := times[name], float) else f"{t:>13}"
            for name in RUNNERS
        )
        print(f"{tokens:5} tokens{''.join(cells)}{ratios[-1]:17.2f}x", flush=True)
    return int(min(ratios) < options.goal or not min(ratios))


if __name__ == "__main__":
    sys.exit(main())
