"""Scripted loops for limit.py: dynamic programming, filters, simulations and sampling.

A builder returns the program and its arguments. The C function of the same name in by_hand.c takes
the result, then each argument, and after each tensor its sizes.
"""

import math
from typing import List

import torch
from torch import Tensor, rand, randint, randn


def time_warp(distance: Tensor) -> Tensor:
    table = torch.full([distance.size(0) + 1, distance.size(1) + 1], 1e6)
    table[0, 0] = 0.0
    for i in range(distance.size(0)):
        for j in range(distance.size(1)):
            best = torch.min(table[i, j], torch.min(table[i, j + 1], table[i + 1, j]))
            table[i + 1, j + 1] = distance[i, j] + best
    return table[1:, 1:].clone()


def edit_distance(a: Tensor, b: Tensor) -> Tensor:
    previous, current = torch.arange(b.size(0) + 1), torch.arange(b.size(0) + 1)
    for i in range(a.size(0)):
        current[0] = i + 1
        for j in range(b.size(0)):
            cost = 0 if bool(a[i] == b[j]) else 1
            gap = torch.min(previous[j + 1], current[j]) + 1
            current[j + 1] = torch.min(gap, previous[j] + cost)
        previous, current = current, previous
    return previous


def knapsack(weights: Tensor, values: Tensor, capacity: int) -> Tensor:
    best = torch.zeros(capacity + 1)
    for i in range(weights.size(0)):
        weight = int(weights[i])
        for room in range(capacity, weight - 1, -1):
            best[room] = torch.max(best[room], best[room - weight] + values[i])
    return best


def longest_rise(x: Tensor) -> Tensor:
    lengths: List[int] = []
    for i in range(x.size(0)):
        longest = 1
        for j in range(i):
            if float(x[j]) < float(x[i]):
                longest = max(longest, lengths[j] + 1)
        lengths.append(longest)
    return torch.tensor(lengths)


def hidden_markov(likelihoods: Tensor, transitions: Tensor) -> Tensor:
    out = torch.empty_like(likelihoods)
    belief = torch.ones(transitions.size(0)) / transitions.size(0)
    for t in range(likelihoods.size(0)):
        belief = (belief @ transitions) * likelihoods[t]
        belief = belief / belief.sum()
        out[t] = belief
    return out


def substitution(lower: Tensor, b: Tensor) -> Tensor:
    x = torch.zeros_like(b)
    for i in range(b.size(0)):
        x[i] = (b[i] - (lower[i, :i] * x[:i]).sum()) / lower[i, i]
    return x


def advantages(rewards: Tensor, values: Tensor, done: Tensor) -> Tensor:
    out, running = torch.zeros_like(rewards), torch.zeros_like(rewards[0])
    for t in range(rewards.size(0) - 1, -1, -1):
        alive = (~done[t]).float()
        delta = rewards[t] + 0.99 * values[t + 1] * alive - values[t]
        running = delta + 0.99 * 0.95 * alive * running
        out[t] = running
    return out


def compressor(x: Tensor) -> Tensor:
    out, level = torch.empty_like(x), torch.zeros(())
    for t in range(x.size(0)):
        size = x[t].abs()
        if bool(size > level):
            level = level + 0.2 * (size - level)
        else:
            level = level + 0.01 * (size - level)
        out[t] = x[t] / (1 + level)
    return out


def biquad(x: Tensor, taps: Tensor) -> Tensor:
    out = torch.empty_like(x)
    x1 = x2 = y1 = y2 = torch.zeros(())
    for t in range(x.size(0)):
        y = taps[0] * x[t] + taps[1] * x1 + taps[2] * x2 - taps[3] * y1 - taps[4] * y2
        out[t] = y
        x2, x1, y2, y1 = x1, x[t], y1, y
    return out


def adaptive_filter(x: Tensor, wanted: Tensor, width: int) -> Tensor:
    weights, errors = torch.zeros(width), torch.zeros_like(wanted)
    for t in range(wanted.size(0)):
        window = x[t : t + width]
        error = wanted[t] - torch.dot(weights, window)
        weights += 0.01 * error * window
        errors[t] = error
    return errors


def kalman(readings: Tensor) -> Tensor:
    estimate, variance = readings[0], torch.ones(())
    path: List[Tensor] = []
    for reading in readings:
        variance = variance + 0.01
        gain = variance / (variance + 0.5)
        estimate = estimate + gain * (reading - estimate)
        variance = (1 - gain) * variance
        path.append(estimate)
    return torch.stack(path)


def midpoint(state: Tensor, coupling: Tensor, steps: int) -> Tensor:
    path = torch.zeros(steps, state.size(0))
    for t in range(steps):
        middle = state + 0.005 * (torch.tanh(coupling @ state) - state)
        state = state + 0.01 * (torch.tanh(coupling @ middle) - middle)
        path[t] = state
    return path


def neurons(current: Tensor) -> Tensor:
    spikes, voltage = torch.empty_like(current), torch.zeros(current.size(1))
    for t in range(current.size(0)):
        voltage = 0.875 * voltage + current[t]
        fired = voltage > 1.0
        voltage = torch.where(fired, torch.zeros_like(voltage), voltage)
        spikes[t] = fired.float()
    return spikes


def pendulum(start: Tensor, steps: int) -> Tensor:
    path, angle, speed = torch.empty(steps), start[0], start[1]
    for t in range(steps):
        speed = speed - 0.01 * (9.8 * torch.sin(angle) + 0.5 * speed)
        angle = angle + 0.01 * speed
        path[t] = angle
    return path


def mandelbrot(size: int) -> Tensor:
    counts = torch.zeros(size, size, dtype=torch.int64)
    for row in range(size):
        for column in range(size):
            x, y, count = 0.0, 0.0, 0
            while count < 24 and x * x + y * y < 4.0:
                x, y = x * x - y * y + column / 8 - 2.0, 2.0 * x * y + row / 8 - 1.5
                count += 1
            counts[row, column] = count
    return counts


def metropolis(moves: Tensor, draws: Tensor) -> Tensor:
    samples, x = torch.empty_like(moves), 0.0
    for t in range(moves.size(0)):
        proposal = x + float(moves[t])
        if float(draws[t]) < math.exp(0.5 * (x * x - proposal * proposal)):
            x = proposal
        samples[t] = x
    return samples


def markov_chain(cumulative: Tensor, draws: Tensor) -> Tensor:
    path, state = torch.zeros(draws.size(0), dtype=torch.int64), torch.tensor(0)
    for t in range(draws.size(0)):
        state = (cumulative[state] < draws[t]).sum().clamp(max=cumulative.size(1) - 1)
        path[t] = state
    return path


def bandit(payoffs: Tensor) -> Tensor:
    worth, pulls = torch.ones(payoffs.size(1)), torch.zeros(payoffs.size(1))
    for t in range(payoffs.size(0)):
        arm = int(worth.argmax())
        pulls[arm] += 1
        worth[arm] += 0.125 * (payoffs[t, arm] - worth[arm])
    return pulls


def diffusion(start: Tensor, steps: int) -> Tensor:
    u = start.clone()
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def gravity(start: Tensor, steps: int) -> Tensor:
    places, speeds = start, torch.zeros_like(start)
    for _ in range(steps):
        gaps = places.unsqueeze(0) - places.unsqueeze(1)
        squares = (gaps * gaps).sum(-1, keepdim=True) + 0.1
        speeds = speeds + 0.001 * (gaps / (squares * squares.sqrt())).sum(1)
        places = places + 0.001 * speeds
    return places


def shortest_paths(lengths: Tensor) -> Tensor:
    for k in range(lengths.size(0)):
        lengths = torch.minimum(lengths, lengths[:, k].unsqueeze(1) + lengths[k])
    return lengths


def chances(states: int) -> Tensor:
    return randn(states, states).softmax(1)


WORKLOADS = {
    "time_warp": lambda: (time_warp, (rand(60, 80),)),
    "edit_distance": lambda: (edit_distance, (randint(4, (70,)), randint(4, (80,)))),
    "knapsack": lambda: (knapsack, (randint(1, 30, (40,)), rand(40), 150)),
    "longest_rise": lambda: (longest_rise, (randn(120),)),
    "hidden_markov": lambda: (hidden_markov, (rand(300, 12), chances(12))),
    "substitution": lambda: (substitution, (randn(100, 100) / 10 + torch.eye(100), randn(100))),
    "advantages": lambda: (advantages, (randn(1000, 16), randn(1001, 16), rand(1000, 16) < 0.02)),
    "compressor": lambda: (compressor, (randn(4000),)),
    "biquad": lambda: (biquad, (randn(4000), torch.tensor([0.2, 0.4, 0.2, -0.4, 0.2]))),
    "adaptive_filter": lambda: (adaptive_filter, (randn(1016), randn(1000), 16)),
    "kalman": lambda: (kalman, (randn(2000),)),
    "midpoint": lambda: (midpoint, (randn(24), randn(24, 24) * 0.2, 200)),
    "neurons": lambda: (neurons, (randint(8, (500, 32)) / 16,)),
    "pendulum": lambda: (pendulum, (torch.tensor([1.0, 0.0]), 2000)),
    "mandelbrot": lambda: (mandelbrot, (24,)),
    "metropolis": lambda: (metropolis, (randn(3000), rand(3000))),
    "markov_chain": lambda: (markov_chain, (chances(16).cumsum(1), rand(2000))),
    "bandit": lambda: (bandit, (rand(1000, 10),)),
    "diffusion": lambda: (diffusion, (randn(100), 1000)),
    "gravity": lambda: (gravity, (randn(8, 3), 100)),
    "shortest_paths": lambda: (shortest_paths, (rand(40, 40),)),
}
