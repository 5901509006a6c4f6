"""Compiles a scripted decoder, whose loop writes a key-value cache with copy_, and races it."""

import timeit
import warnings
from typing import List

import numpy as np
import torch
from torch import Tensor, nn

import tvmlite


class Decoder(nn.Module):
    def __init__(self, width: int = 64, heads: int = 4, words: int = 256) -> None:
        super().__init__()
        self.heads, self.depth = heads, width // heads
        self.word, self.position = nn.Embedding(words, width), nn.Embedding(128, width)
        self.project, self.norm = nn.Linear(width, 3 * width), nn.LayerNorm(width)
        self.score = nn.Linear(width, words)

    def forward(self, token: Tensor, steps: int) -> Tensor:
        cache = torch.zeros(2, self.heads, steps, self.depth)
        tokens: List[Tensor] = []
        for step in range(steps):
            x = self.word(token) + self.position.weight[step]
            parts = self.project(x).view(3, self.heads, 1, self.depth)
            cache.narrow(2, step, 1).copy_(parts[1:])
            keys, values = cache[:, :, : step + 1].unbind(0)
            attention = (parts[0] @ keys.transpose(1, 2) * self.depth**-0.5).softmax(-1)
            token = self.score(self.norm(x + (attention @ values).view(1, -1))).argmax(-1)
            tokens.append(token)
        return torch.cat(tokens)


def main() -> None:
    warnings.filterwarnings("ignore", ".*torch.jit.*deprecated")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    scripted = torch.jit.script(Decoder().eval())
    compiled = tvmlite.compile(scripted)

    start, steps = np.array([1]), 100
    tokens = compiled(start, steps)
    np.testing.assert_array_equal(tokens, scripted(torch.from_numpy(start), steps).numpy())
    print(f"All {steps} tokens match PyTorch's: {tokens[:8].tolist()} ...")

    theirs = min(
        timeit.repeat(lambda: scripted(torch.from_numpy(start), steps), number=1, repeat=20)
    )
    ours = min(timeit.repeat(lambda: compiled(start, steps), number=1, repeat=20))
    print(f"TorchScript {theirs * 1e3:7.2f} ms")
    print(f"tvmlite     {ours * 1e3:7.2f} ms  ({theirs / ours:.1f} times as fast)")


if __name__ == "__main__":
    main()
