"""What help() and inspect.signature say of a compiled method."""

from __future__ import annotations

import ast
import inspect

from tvmlite import _core


class _Verbatim(str):
    """A script's type or default, which shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


def signature_of(caller: _core.Caller) -> inspect.Signature:
    instance, overloads = _core.target(caller)
    if len(overloads) != 1:
        return _ANYTHING
    _, arguments, result, *_ = _core.signatures(instance)[overloads[0]]
    parameter = inspect.Parameter
    try:
        parameters = [
            parameter(
                name,
                parameter.KEYWORD_ONLY if keyword_only else parameter.POSITIONAL_OR_KEYWORD,
                default=parameter.empty if default is None else _default(default),
                annotation=_Verbatim(annotation),
            )
            for name, annotation, default, keyword_only in arguments
        ]
        return inspect.Signature(parameters, return_annotation=_Verbatim(result))
    except ValueError:  # a trace can have names that Python cannot
        return _ANYTHING


def _default(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _Verbatim(text)
