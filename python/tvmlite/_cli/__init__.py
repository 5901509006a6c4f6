"""The command line: its options, and how it ends."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import tvmlite
from tvmlite._cli import commands
from tvmlite._cli.terminal import say
from tvmlite._options import WIDTHS

_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130
_STATUS = (
    "Exit status: 0 on success, 1 if the model cannot be compiled or its run fails, 2 for a "
    "mistake in the command or its files."
)
_MODEL = "a TorchScript file (.pt, .ptl), an exported program (.pt2) or a compiled file (.tvml)"
_INPUTS = (
    "the method's arguments in order, or as NAME=VALUE: a .npy file; a .npz file, whose arrays go "
    "by their names; random:1x3x224x224 for float32 noise; a Python literal; or else a string"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_MISUSED, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tvmlite", description="Compiles and runs PyTorch models.", epilog=_STATUS
    )
    parser.add_argument("--version", action="version", version=f"tvmlite {tvmlite.__version__}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, action: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        about = action.__doc__
        subparser = choices.add_parser(name, help=about, description=about, epilog=_STATUS)
        subparser.add_argument("model", help=_MODEL)
        subparser.set_defaults(action=action)
        return subparser

    check = command("check", commands.check)
    compile_ = command("compile", commands.compile_)
    run = command("run", commands.run)
    inspect = command("inspect", commands.inspect)
    bench = command("bench", commands.bench)

    for each in (check, compile_):
        each.add_argument(
            "--method",
            action="append",
            dest="methods",
            metavar="NAME",
            help="take just this method; may be repeated",
        )
    compile_.add_argument(
        "-o", "--output", metavar="FILE", help="default: the model's name with .tvml"
    )
    for each in (check, compile_, run, inspect, bench):
        each.add_argument(
            "--mutable",
            action="append",
            default=[],
            metavar="ATTRIBUTE",
            help="keep an attribute assignable; may be repeated",
        )
    check.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help=f"to also compare the error, size and speed of each width of weights: {_INPUTS}",
    )
    check.add_argument(
        "--weights",
        action="append",
        choices=WIDTHS,
        dest="widths",
        help="compare just this width; may be repeated. With no inputs, only sizes are compared",
    )
    check.add_argument(
        "--seconds", type=float, default=1.0, help="how long to time each width; default: 1"
    )
    check.set_defaults(weights=None, no_strict=False, no_optimize=True, disable=[])
    for each in (compile_, run, inspect, bench):
        each.add_argument(
            "--no-strict",
            action="store_true",
            help="let a missing operator raise only if a call reaches it",
        )
        each.add_argument(
            "--weights", choices=WIDTHS, help="round the weights to this width, which is lossy"
        )
        each.add_argument("--no-optimize", action="store_true", help="only fold dead branches")
        each.add_argument(
            "--disable",
            action="append",
            default=[],
            metavar="PASS",
            help="switch a pass off; may be repeated",
        )

    for each in (run, bench):
        each.add_argument("inputs", nargs="*", metavar="INPUT", help=_INPUTS)
    for each in (check, run, bench):
        each.add_argument("--threads", type=int, metavar="N", help="default: every core")
    for each in (run, bench, inspect):
        each.add_argument("--method", default="forward", metavar="NAME", help="default: forward")
    run.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .npz, or a .npy for one array; default: print the result",
    )
    bench.add_argument("--seconds", type=float, default=2.0, help="how long to measure; default: 2")
    bench.add_argument("--profile", action="store_true", help="also show where the time goes")
    bench.add_argument("--trace", metavar="FILE", help="write a Chrome trace of one call")

    view = inspect.add_mutually_exclusive_group()
    view.add_argument(
        "--ir",
        nargs="?",
        const="optimized",
        choices=("converted", "optimized", "bytecode"),
        help="print the method",
    )
    view.add_argument("--explain", action="store_true", help="say what each pass did")
    view.add_argument("--graph", metavar="FILE", help="draw the method into a .svg, .png or .pdf")
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, extra = parser.parse_known_args(argv)
    # argparse stops collecting inputs at the first option.
    if extra and (not hasattr(options, "inputs") or any(word.startswith("--") for word in extra)):
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    if extra:
        options.inputs += extra
    return options


def _one_line(error: object) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "; ".join(filter(None, map(str.strip, str(error).splitlines()))) or type(error).__name__


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(
                f"tvmlite: warning: {_one_line(message)}", sys.stderr
            )
            return int(options.action(options))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; the last flush would fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except (tvmlite.UnsupportedError, tvmlite.ExecutionError, MemoryError) as error:
        status, message = _FAILED, _one_line(error)
    except (OSError, ValueError, TypeError, ImportError) as error:
        status, message = _MISUSED, _one_line(error)
    say(f"tvmlite: {message}", sys.stderr)
    return status
