"""The memory of a caller's torch tensors: making views of it, and keeping it beyond a call.

The extension holds an *owner* for each such storage: the tuple (tensor, storage). The tensor is
there for its version counter, by which autograd notices writes, and which views have to share. For
memory of our own that several results share, the owner is just (tensor,), over all of that memory.

`share_memory_`, which a multiprocessing queue calls too, moves a storage's bytes and frees the old
ones. So a storage that a module keeps is made to hand its allocation over to us, and gets a lease
on the same address in return. A move then frees only the lease. The old bytes stay valid for as
long as we point at them, and the end of the lease tells the extension to follow the move.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Owner: TypeAlias = tuple[Any, ...]


def view(
    owner: Owner, dtype: Any, sizes: Sequence[int], strides: Sequence[int], offset: int
) -> Any:
    """A tensor anywhere in the owner's storage. It has no history."""
    if len(owner) == 1 and owner[0].dtype is dtype:
        return owner[0].as_strided(sizes, strides, offset)
    # Autograd must not take this for a view of a tensor that may not cover it.
    tensor = _plain(owner[0])
    if tensor.dtype is not dtype:
        tensor = tensor.as_strided((0,), (1,), 0).view(dtype)
    return tensor.as_strided(sizes, strides, offset).detach()


def _plain(tensor: Any) -> Any:
    plain_class = sys.modules["torch"].Tensor
    return tensor if type(tensor) is plain_class else tensor.as_subclass(plain_class)


class _Lease:
    """Only the storage refers to it, through an array over the leased bytes."""

    allocation: Any
    """A storage that owns those bytes."""
    tenant: Callable[[], object] = type(None)
    """A weak reference to the storage that uses them."""

    def __init__(self, storage: Any) -> None:
        from tvmlite._core import note_move

        self._note_move = note_move
        self.__array_interface__ = {
            "version": 3,
            "data": (storage.data_ptr(), False),
            "typestr": "|u1",
            "shape": (storage.nbytes(),),
        }

    def __del__(self) -> None:
        if self.tenant() is not None:
            self._note_move()


_leases: weakref.WeakValueDictionary[int, _Lease] = weakref.WeakValueDictionary()


def keep(owner: Owner) -> Owner:
    """An owner that lasts. It has the allocation as a third item, if a move will be reported.

    In either case PyTorch refuses to resize the storage from now on.
    """
    torch = sys.modules["torch"]
    tensor, storage = _plain(owner[0]).detach(), owner[1]
    # PyTorch tells shared memory by its allocation, so that must stay. Old releases cannot swap.
    if storage.is_shared() or not storage.nbytes() or not hasattr(storage, "_swap_data_ptr_"):
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
        return tensor, storage
    if (lease := _leases.get(storage._cdata)) is None:
        lease = _Lease(storage)
        lease.allocation = torch.from_numpy(np.asarray(lease)).untyped_storage()
        storage._swap_data_ptr_(lease.allocation)
        _leases[storage._cdata] = lease
    lease.tenant = weakref.ref(storage)
    return tensor, storage, lease.allocation
