"""Notices that a tensor's elements have changed, without reading them on every call.

A tensor's version counter misses writes through `.data`. So the storage is made copy-on-write with
no other owner: PyTorch then clears that mark, and copies nothing, before any code can write to it.
"""

from __future__ import annotations

import hashlib
import weakref
from dataclasses import dataclass
from typing import Any

import torch

from tvmlite._export.programs import bytes_of


@dataclass(eq=False)
class Contents:
    """Stands for what a storage holds, and dies when that changes or the storage does."""

    digest: bytes


_contents: weakref.WeakKeyDictionary[Any, Contents] = weakref.WeakKeyDictionary()
_is_marked = torch._C._is_cow_tensor  # type: ignore[attr-defined]


def _mark(tensor: torch.Tensor) -> bool:
    try:
        tensor.detach()._lazy_clone()
    except RuntimeError:  # The memory is not PyTorch's own.
        return False
    return True


def contents_of(tensor: torch.Tensor) -> Contents | None:
    """None if a change could go unnoticed: the memory is shared with NumPy or another process."""
    storage = tensor.untyped_storage()
    known = _contents.get(storage)
    if known and _is_marked(tensor):
        return known
    if not storage.resizable() or not _mark(tensor):
        _contents.pop(storage, None)
        return None
    digest = hashlib.sha256(bytes_of(storage)).digest()
    _mark(tensor)  # Taking its address cleared the mark.
    if not known or known.digest != digest:
        known = _contents[storage] = Contents(digest)
    return known
