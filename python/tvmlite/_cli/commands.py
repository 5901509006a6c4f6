"""The commands. Each returns the exit status, and its docstring is its help."""

from __future__ import annotations

import statistics
from argparse import Namespace
from pathlib import Path
from typing import Any

import tvmlite
from tvmlite import _core
from tvmlite._cli.calls import call_times, target_of
from tvmlite._cli.terminal import progress, say
from tvmlite._cli.values import flatten, read_inputs, write_result
from tvmlite._cli.widths import compare_widths
from tvmlite._display.summary import value_text
from tvmlite._display.tables import counted, size_text, time_text
from tvmlite._module import instance_of


def _load(options: Namespace, methods: list[str] | None = None) -> tvmlite.Module:
    with progress(f"Loading {options.model}"):
        return tvmlite.load(
            options.model,
            optimize=not options.no_optimize,
            disable=options.disable,
            methods=methods,
            mutable=options.mutable,
            strict=not options.no_strict,
            weights=options.weights,
        )


def _prepare_call(
    options: Namespace,
) -> tuple[tvmlite.Module | tvmlite.Method, list[Any], dict[str, Any]]:
    if options.threads is not None:
        tvmlite.set_num_threads(options.threads)
    return target_of(_load(options), options.method), *read_inputs(options.inputs)


def check(options: Namespace) -> int:
    """List every operator of a model that tvmlite lacks, and compare widths of weights."""
    try:
        module = _load(options, options.methods)
    except tvmlite.UnsupportedError as error:
        say(str(error))
        return 1
    instance, working = instance_of(module), []
    for index, (name, *_) in enumerate(_core.signatures(instance)):
        if failure := _core.unsupported(instance, index):
            say(f"{name}() will raise if it is called:\n{failure[1].rstrip()}")
        else:
            working.append(f"{name}()")
    if working:
        say(f"{options.model}: every operator in {', '.join(working)} is supported")
    if working and (options.inputs or options.widths):
        del module, instance
        say(compare_widths(options))
    return 0 if working else 1


def compile_(options: Namespace) -> int:
    """Compile a model into a .tvml file."""
    output = Path(options.output or Path(options.model).with_suffix(".tvml"))
    if output.exists() and output.samefile(options.model):
        raise ValueError(f"{output} is the model itself: name another file with -o")
    module = _load(options, options.methods)
    with progress(f"Writing {output}"):
        module.save(output)
    say(f"Wrote {output} ({size_text(output.stat().st_size)})")
    return 0


def run(options: Namespace) -> int:
    """Call a method once, and print or save its result."""
    target, args, kwargs = _prepare_call(options)
    with progress(f"Running {options.method}"):
        result = target(*args, **kwargs)
    if options.output:
        write_result(options.output, result)
    for name, value in flatten(result):
        shows_values = hasattr(value, "shape") and not options.output
        say(f"{name}: {value_text(value)}" + (f"\n{value}" if shows_values else ""))
    return 0


def inspect(options: Namespace) -> int:
    """Show a model's methods, state, weights and operators."""
    module = _load(options)
    if options.ir:
        say(module.ir(options.method, options.ir))
    elif options.explain:
        say(module.explain(options.method))
    elif options.graph:
        path = Path(options.graph)
        if path.suffix not in (".svg", ".png", ".pdf"):
            raise ValueError(f"{path} must end in .svg, .png or .pdf")
        path.write_bytes(module.graph(options.method).pipe(format=path.suffix[1:]))
    else:
        say(repr(module))
    return 0


def bench(options: Namespace) -> int:
    """Time a method, calling it again and again with the same arguments."""
    target, args, kwargs = _prepare_call(options)
    with progress(f"Timing {options.method}"):
        times = call_times(lambda: target(*args, **kwargs), options.seconds)
    first, *later = times
    say(
        f"{options.method}: median {time_text(statistics.median(later))}, "
        f"best {time_text(min(later))}, first {time_text(first)} "
        f"({counted(len(times), 'call')}, {counted(tvmlite.get_num_threads(), 'thread')})"
    )
    if options.profile or options.trace:
        profile = target.profile(*args, **kwargs)
        if options.profile:
            say(f"\n{profile!r}")
        if options.trace:
            profile.save_trace(options.trace)
    return 0
