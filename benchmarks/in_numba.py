"""The programs of loop_kinds.py as a user of Numba would write them: explicit loops, in float32."""

import math

import numpy as np
from numba import njit
from numpy import float32 as f32
from numpy import ndarray as Array


@njit
def time_warp(distance: Array) -> Array:
    table = np.full((distance.shape[0] + 1, distance.shape[1] + 1), 1e6, f32)
    table[0, 0] = 0
    for i in range(distance.shape[0]):
        for j in range(distance.shape[1]):
            best = min(table[i, j], table[i, j + 1], table[i + 1, j])
            table[i + 1, j + 1] = distance[i, j] + best
    return table[1:, 1:].copy()


@njit
def edit_distance(a: Array, b: Array) -> Array:
    previous, current = np.arange(len(b) + 1), np.arange(len(b) + 1)
    for i in range(len(a)):
        current[0] = i + 1
        for j in range(len(b)):
            gap = min(previous[j + 1], current[j]) + 1
            current[j + 1] = min(gap, previous[j] + (a[i] != b[j]))
        previous, current = current, previous
    return previous


@njit
def knapsack(weights: Array, values: Array, capacity: int) -> Array:
    best = np.zeros(capacity + 1, f32)
    for i in range(len(weights)):
        for room in range(capacity, weights[i] - 1, -1):
            best[room] = max(best[room], best[room - weights[i]] + values[i])
    return best


@njit
def longest_rise(x: Array) -> Array:
    lengths = np.ones(len(x), np.int64)
    for i in range(len(x)):
        for j in range(i):
            if x[j] < x[i]:
                lengths[i] = max(lengths[i], lengths[j] + 1)
    return lengths


@njit
def hidden_markov(likelihoods: Array, transitions: Array) -> Array:
    out, n = np.zeros_like(likelihoods), len(transitions)
    belief = np.full(n, 1 / n, f32)
    for t in range(len(likelihoods)):
        for i in range(n):
            for j in range(n):
                out[t, j] += belief[i] * transitions[i, j]
        belief = out[t]
        belief *= likelihoods[t]
        belief /= belief.sum()
    return out


@njit
def substitution(lower: Array, b: Array) -> Array:
    x = np.zeros_like(b)
    for i in range(len(b)):
        known = f32(0)
        for j in range(i):
            known += lower[i, j] * x[j]
        x[i] = (b[i] - known) / lower[i, i]
    return x


@njit
def advantages(rewards: Array, values: Array, done: Array) -> Array:
    out, running = np.zeros_like(rewards), np.zeros_like(rewards[0])
    for t in range(len(rewards) - 1, -1, -1):
        for i in range(len(running)):
            alive = f32(not done[t, i])
            delta = rewards[t, i] + f32(0.99) * values[t + 1, i] * alive - values[t, i]
            out[t, i] = running[i] = delta + f32(0.99 * 0.95) * alive * running[i]
    return out


@njit
def compressor(x: Array) -> Array:
    out, level = np.empty_like(x), f32(0)
    for t in range(len(x)):
        size = abs(x[t])
        level += f32(0.2 if size > level else 0.01) * (size - level)
        out[t] = x[t] / (f32(1) + level)
    return out


@njit
def biquad(x: Array, taps: Array) -> Array:
    out = np.empty_like(x)
    x1 = x2 = y1 = y2 = f32(0)
    for t in range(len(x)):
        out[t] = y = taps[0] * x[t] + taps[1] * x1 + taps[2] * x2 - taps[3] * y1 - taps[4] * y2
        x2, x1, y2, y1 = x1, x[t], y1, y
    return out


@njit
def adaptive_filter(x: Array, wanted: Array, width: int) -> Array:
    weights, errors = np.zeros(width, f32), np.zeros_like(wanted)
    for t in range(len(wanted)):
        error = wanted[t]
        for i in range(width):
            error -= weights[i] * x[t + i]
        for i in range(width):
            weights[i] += f32(0.01) * error * x[t + i]
        errors[t] = error
    return errors


@njit
def kalman(readings: Array) -> Array:
    path, estimate, variance = np.empty_like(readings), readings[0], f32(1)
    for t in range(len(readings)):
        variance += f32(0.01)
        gain = variance / (variance + f32(0.5))
        path[t] = estimate = estimate + gain * (readings[t] - estimate)
        variance *= f32(1) - gain
    return path


@njit
def pull(out: Array, coupling: Array, x: Array) -> None:
    for i in range(len(x)):
        total = f32(0)
        for j in range(len(x)):
            total += coupling[i, j] * x[j]
        out[i] = math.tanh(total) - x[i]


@njit
def midpoint(state: Array, coupling: Array, steps: int) -> Array:
    path, slope = np.zeros((steps, len(state)), f32), np.empty_like(state)
    for t in range(steps):
        pull(slope, coupling, state)
        pull(slope, coupling, state + f32(0.005) * slope)
        path[t] = state = state + f32(0.01) * slope
    return path


@njit
def neurons(current: Array) -> Array:
    spikes, voltage = np.empty_like(current), np.zeros(current.shape[1], f32)
    for t in range(len(current)):
        for i in range(len(voltage)):
            level = f32(0.875) * voltage[i] + current[t, i]
            voltage[i], spikes[t, i] = f32(0) if level > 1 else level, level > 1
    return spikes


@njit
def pendulum(start: Array, steps: int) -> Array:
    path, angle, speed = np.empty(steps, f32), start[0], start[1]
    for t in range(steps):
        speed -= f32(0.01) * (f32(9.8) * math.sin(angle) + f32(0.5) * speed)
        path[t] = angle = angle + f32(0.01) * speed
    return path


@njit
def mandelbrot(size: int) -> Array:
    counts = np.zeros((size, size), np.int64)
    for row in range(size):
        for column in range(size):
            x, y, count = 0.0, 0.0, 0
            while count < 24 and x * x + y * y < 4.0:
                x, y = x * x - y * y + column / 8 - 2.0, 2.0 * x * y + row / 8 - 1.5
                count += 1
            counts[row, column] = count
    return counts


@njit
def metropolis(moves: Array, draws: Array) -> Array:
    samples, x = np.empty_like(moves), 0.0
    for t in range(len(moves)):
        proposal = x + moves[t]
        if draws[t] < math.exp(0.5 * (x * x - proposal * proposal)):
            x = proposal
        samples[t] = x
    return samples


@njit
def markov_chain(cumulative: Array, draws: Array) -> Array:
    path, state = np.zeros(len(draws), np.int64), 0
    for t in range(len(draws)):
        below = 0
        for bound in cumulative[state]:
            below += bound < draws[t]
        path[t] = state = min(below, cumulative.shape[1] - 1)
    return path


@njit
def bandit(payoffs: Array) -> Array:
    worth, pulls = np.ones(payoffs.shape[1], f32), np.zeros(payoffs.shape[1], f32)
    for t in range(len(payoffs)):
        arm = worth.argmax()
        pulls[arm] += 1
        worth[arm] += f32(0.125) * (payoffs[t, arm] - worth[arm])
    return pulls


@njit
def diffusion(start: Array, steps: int) -> Array:
    u, change = start.copy(), np.empty_like(start)
    for _ in range(steps):
        for i in range(len(u) - 2):
            change[i] = f32(0.2) * (u[i + 2] - f32(2) * u[i + 1] + u[i])
        for i in range(len(u) - 2):
            u[i + 1] += change[i]
    return u


@njit
def gravity(start: Array, steps: int) -> Array:
    places, speeds = start.copy(), np.zeros_like(start)
    for _ in range(steps):
        for i in range(len(places)):
            for j in range(len(places)):
                square = f32(0.1)
                for d in range(3):
                    square += (places[j, d] - places[i, d]) ** 2
                scale = f32(0.001) / (square * np.sqrt(square))
                for d in range(3):
                    speeds[i, d] += scale * (places[j, d] - places[i, d])
        for i in range(len(places)):
            for d in range(3):
                places[i, d] += f32(0.001) * speeds[i, d]
    return places


@njit
def shortest_paths(lengths: Array) -> Array:
    out = lengths.copy()
    for k in range(len(out)):
        row = out[k].copy()
        for i in range(len(out)):
            first = out[i, k]
            for j in range(len(out)):
                out[i, j] = min(out[i, j], first + row[j])
    return out
