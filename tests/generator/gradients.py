"""Generated programs that are differentiated: by themselves, twice over, or through vjp."""

from random import Random

import torch
from comparison import FROM_2_14, TORCH_ERRORS, compare, to_numpy, twin

import tvmlite
from generator.judge import Unspecified, has_lost_a_value
from generator.programs import Program, Writer

ENDS = {
    "once": "found = torch.autograd.grad([total], inputs, allow_unused=True)",
    "backward": """\
total.backward()
found = [t.grad for t in inputs]""",
    "twice": """\
first = torch.autograd.grad([total * total], inputs, create_graph=True, allow_unused=True)
for slope in first:
    if slope is not None:
        total = total + (slope.float() * weights_for(slope)).sum()
found = torch.autograd.grad([total], inputs, allow_unused=True)""",
}


def weights_for(name):
    return f"(torch.arange({name}.numel()) % 3 - 0.5).view({name}.shape)"


class GradientWriter(Writer):
    """The state is never written, since in PyTorch it would carry one call's graph to the next."""

    def __init__(self, seed):
        super().__init__(seed)
        self.tensors = ["a", "b", "c"]
        self.mode = self.choice([*ENDS, "once", "vjp", "vjp"])
        start = ["inputs: List[Tensor] = []"]
        for name in "abc":
            if self.mode != "vjp":
                start.append(f"{name} = {name}.detach()")
                start.append(f"if {name}.is_floating_point():")
                start.append(f"    inputs.append({name}.requires_grad_(True))")
            start.append(f"{name} = {name}.clone()")
        self.lines[:0] = start

    def consume(self, name):
        """Each element counts differently, so that a misplaced gradient shows."""
        if name in self.unread:
            self.put(f"total = total + ({name}.float() * {weights_for(name)}).sum()")
            self.unread = [other for other in self.unread if other != name]

    def statement(self):
        if self.depth == 0 and self.integer(0, 15) == 0:
            with self.block("with torch.no_grad():"):
                pass
        else:
            super().statement()

    def finish(self):
        self.unread += [self.tensor(), self.tensor()]
        for name in sorted(set(self.unread)):
            self.consume(name)
        if self.attributes is not None and self.mode != "vjp":
            # Beside weights, tvmlite lets an output pass that requires no gradient.
            self.put("total = total + torch.zeros([]).requires_grad_(True)")
        if self.mode == "vjp":
            end = "return total"
        else:
            end = ENDS[self.mode].replace("weights_for(slope)", weights_for("slope"))
            end += "\nreturn total, found, seen"
        body = "".join(f"    {line}\n" for line in [*self.lines, *end.splitlines()])
        name = "program(" if self.attributes is None else "forward(self, "
        source = f"def {name}a: Tensor, b: Tensor, c: Tensor, n: int, flag: bool):\n{body}"
        return Program(source, self.attributes, self.calls), self.mode == "vjp"


def write_program(seed):
    """Gives a program, and whether it is for vjp."""
    writer = GradientWriter(seed)
    for _ in range(Random(seed).randint(1, 14)):
        writer.statement()
    return writer.finish()


def in_torch(scripted, args, from_outside):
    """Gives the error if it raises."""
    try:
        with torch.jit.optimized_execution(False):
            if not from_outside:
                return scripted(*args)
            inputs = [t.detach().requires_grad_(t.is_floating_point()) for t in args[:3]]
            total = scripted(*inputs, *args[3:])
            if total.requires_grad:
                total.backward()
    except TORCH_ERRORS as error:
        return error
    zeros = [torch.zeros_like(t) if t.requires_grad else None for t in inputs]
    return total, (*(z if t.grad is None else t.grad for t, z in zip(inputs, zeros)), None, None)


def in_tvmlite(module, args, from_outside):
    try:
        if not from_outside:
            return module(*args)
        total, pull = tvmlite.vjp(module, *args)
        return total, pull(1)
    except tvmlite.ExecutionError as error:
        return error


def compare_gradients(program, from_outside):
    scripted = program.scripted()
    modules = {optimize: tvmlite.compile(scripted, optimize=optimize) for optimize in (False, True)}
    returned = False
    for index, call in enumerate(program.calls):
        want = in_torch(scripted, twin(call), from_outside)
        # No program writes a leaf, but PyTorch can take an early view of a written tensor for one.
        if isinstance(want, Exception) and (has_lost_a_value(want) or "a leaf Var" in str(want)):
            return "open"
        for optimize, module in modules.items():
            got = in_tvmlite(module, to_numpy(twin(call)), from_outside)
            where = f"call {index}, optimize={optimize}"
            assert isinstance(got, Exception) == isinstance(want, Exception), (
                f"{where}: {got!r:.400}, but PyTorch gives {str(want)[-400:]}"
            )
            if not isinstance(want, Exception):
                compare(got, want, where, strides=False)
                returned = True
    return "same" if returned else "raises"


def check(seed):
    """Says "same", "raises" if every call does in both, or "open" if PyTorch leaves it so."""
    program, from_outside = write_program(seed)
    try:
        return compare_gradients(program, from_outside)
    except (AssertionError, tvmlite.Error) as error:
        with Unspecified() as mode:
            for call in program.calls:
                in_torch(program.scripted(), twin(call), from_outside)
        # We follow 2.13 in the gradient of clamp at its bounds.
        if mode.found or (FROM_2_14 and "clamp" in program.source):
            return "open"
        raise AssertionError(f"seed {seed}: {error}\n{program!r}") from None
