"""Programs that use what surrounds a computation: the profiler, generators, nn.init and devices.

tvmlite has random numbers of its own, so those programs return properties of their draws.
"""

import torch
from torch import Tensor, nn, randn, tensor

from .registry import Call, case


@case(lambda: [(randn(2, 3), 3), (randn(2, 3), 0)])
def profiler_ranges_change_nothing(x: Tensor, steps: int):
    with torch.autograd.profiler.record_function("all"):
        for step in range(steps):
            with torch.autograd.profiler.record_function("step", str(step)):
                x -= x.mean().tanh()
    return x * 2.0


@case(lambda: [(randn(3),), Call("reset"), (randn(3),), Call("fill", (2.5,)), (randn(3),)])
class InitWritesState(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.ones(3)

    def forward(self, x: Tensor):
        return self.total.add_(x).clone()

    @torch.jit.export
    def reset(self):
        nn.init.zeros_(self.total)

    @torch.jit.export
    def fill(self, value: float):
        nn.init.constant_(self.total, value)
        nn.init.ones_(self.total[1:])


@case(lambda: [(300, 100)])
def random_inits_have_their_spread(rows: int, columns: int):
    uniform = nn.init.xavier_uniform_(torch.empty(rows, columns))
    normal = nn.init.normal_(torch.empty(rows, columns), 3.0, 2.0)
    bound = (6.0 / (rows + columns)) ** 0.5
    return (uniform.abs().max() / bound * 10).round(), normal.mean().round(), normal.std().round()


@case(lambda: [(5, 5), (5, 6), (5, 5)])
def generators_are_apart_and_repeat_their_seed(first: int, second: int):
    a, b = torch.Generator(), torch.Generator()
    a.manual_seed(first)
    b.manual_seed(second)
    x = torch.randn([8], generator=a)
    noise = torch.rand([8])
    return (
        torch.equal(x, torch.randn([8], generator=b)),
        torch.equal(torch.randperm(30, generator=a), torch.randperm(30, generator=b)),
        torch.equal(noise.clone().uniform_(generator=a), noise.uniform_(generator=b)),
        torch.equal(x, torch.randn([8], generator=a)),
    )


@case(lambda: [(), (), Call("restart", (7,)), (), Call("restart", (7,)), (), ()])
class GeneratorIsState(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = torch.Generator().manual_seed(3)
        self.last = torch.zeros(8)

    def forward(self):
        last = self.last
        self.last = torch.rand([8], generator=self.generator)
        return torch.equal(last, self.last), self.generator.initial_seed()

    @torch.jit.export
    def restart(self, seed: int):
        self.generator.manual_seed(seed)


@case(lambda: [(tensor([1.0, 3.0, 6.0]),), (tensor([0.01, 0.04], dtype=torch.float64),)])
def dirichlet_samples_have_their_mean(concentration: Tensor):
    samples = torch._sample_dirichlet(concentration.expand(10000, -1))
    error = samples.mean(0) - concentration / concentration.sum()
    inside = ((samples > 0) & (samples < 1)).all()
    return samples[:4].sum(1), error.abs().max() < 0.02, inside


@case(lambda: [(randn(3), False)])
def untaken_branch_saves_and_moves_to_the_gpu(x: Tensor, debug: bool):
    if debug:
        torch.save(x, "never.pt")
        x = x.cuda()
    return x.exp()
