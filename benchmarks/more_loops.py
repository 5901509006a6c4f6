"""Scripted loops that no goal is stated on. They show whether the gains are general."""

from typing import List

import torch
from torch import Tensor, nn, randn


def conjugate_gradient(a: Tensor, b: Tensor, steps: int) -> Tensor:
    x, r, p = torch.zeros_like(b), b.clone(), b.clone()
    size = r.dot(r)
    for _ in range(steps):
        ap = a @ p
        alpha = size / p.dot(ap)
        x += alpha * p
        r -= alpha * ap
        new_size = r.dot(r)
        p = r + (new_size / size) * p
        size = new_size
    return x


def dynamic_time_warping(a: Tensor, b: Tensor) -> Tensor:
    cost = (a.unsqueeze(1) - b.unsqueeze(0)).abs()
    table = torch.full([a.size(0) + 1, b.size(0) + 1], 1e9)
    table[0, 0] = 0.0
    for i in range(a.size(0)):
        for j in range(b.size(0)):
            best = torch.min(table[i, j], torch.min(table[i + 1, j], table[i, j + 1]))
            table[i + 1, j + 1] = cost[i, j] + best
    return table[-1, -1]


def sinkhorn(cost: Tensor, steps: int) -> Tensor:
    u, v = torch.zeros(cost.size(0), 1), torch.zeros(1, cost.size(1))
    for _ in range(steps):
        u = -torch.logsumexp(v - cost, 1, keepdim=True)
        v = -torch.logsumexp(u - cost, 0, keepdim=True)
    return (u + v - cost).exp()


def pendulums(state: Tensor, steps: int) -> Tensor:
    for _ in range(steps):
        angle, speed = state[:, 0], state[:, 1]
        speed = speed - 0.01 * (9.8 * angle.sin() + 0.1 * speed)
        state = torch.stack([angle + 0.01 * speed, speed], 1)
    return state


def k_means(points: Tensor, k: int, steps: int) -> Tensor:
    centres = points[:k].clone()
    for _ in range(steps):
        nearest = (points.unsqueeze(1) - centres).pow(2).sum(-1).argmin(1)
        members = (nearest.unsqueeze(0) == torch.arange(k).unsqueeze(1)).float()
        centres = members @ points / members.sum(1, keepdim=True).clamp(min=1.0)
    return centres


class BeamSearch(nn.Module):
    def __init__(self, width: int = 64, words: int = 200) -> None:
        super().__init__()
        self.embed, self.cell = nn.Embedding(words, width), nn.GRUCell(width, width)
        self.head, self.words = nn.Linear(width, words), words

    def forward(self, h: Tensor, steps: int) -> Tensor:
        tokens, scores = torch.arange(h.size(0)), torch.zeros(h.size(0))
        path: List[Tensor] = []
        for _ in range(steps):
            h = self.cell(self.embed(tokens), h)
            totals = scores.unsqueeze(1) + (8 * self.head(h)).log_softmax(-1)
            scores, best = totals.view(-1).topk(h.size(0))
            h = h.index_select(0, torch.div(best, self.words, rounding_mode="floor"))
            tokens = best % self.words
            path.append(tokens)
        return torch.stack(path)


def positive_definite(n: int) -> Tensor:
    factor = randn(n, n)
    return factor @ factor.t() / n + 0.2 * torch.eye(n)


WORKLOADS = {
    "conjugate_gradient": lambda: (conjugate_gradient, (positive_definite(96), randn(96), 40)),
    "time_warping": lambda: (dynamic_time_warping, (randn(24), randn(24))),
    "sinkhorn": lambda: (sinkhorn, (3 * torch.rand(32, 32), 50)),
    "pendulums": lambda: (pendulums, (randn(64, 2), 200)),
    "k_means": lambda: (k_means, (randn(256, 4), 8, 20)),
    "beam_search": lambda: (BeamSearch(), (randn(4, 64), 32)),
}
