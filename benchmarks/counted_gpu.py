"""Fakes a GPU inside this process, at the torch boundary, and counts what a real one would be asked to do.

Tensors on it hold the CPU's memory, but say that they are on `cuda`, so farm takes the branches that it takes on a GPU.
As there, NumPy cannot see them, and most calls refuse to mix them with the host's tensors.

A *launch* is a call that computes or copies on the device. A *wait* is one that PyTorch's CUDA code follows with a
synchronisation: reading a value, a result whose size depends on the data, and any copy between the host and the device.
"""

import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 99)  # not a real one's index, since farm keeps a few tensors for each device
_READS = {"_local_scalar_dense", "equal", "nonzero", "_unique2", "masked_select"}
_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view"}
_INDEXING = {"index", "index_put_", "_index_put_impl_"}


def _is_on_gpu(value):
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "is_on_the_fake_gpu")


def _put_on_gpu(result):
    for value in tree_leaves(result):
        if isinstance(value, Tensor):
            value.untyped_storage().is_on_the_fake_gpu = True
    return result


def _is_a_device(value):
    return isinstance(value, str | torch.device)


class Counts:
    def __init__(self):
        self.launches, self.waits = Counter(), Counter()  # by the name of the call
        self._is_paused = False

    def note(self, name, *, launches=0, waits=0):
        if not self._is_paused:
            self.launches += {name: launches}
            self.waits += {name: waits}

    @contextmanager
    def paused(self):
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused


class _Placement(TorchFunctionMode):
    """This answers where a tensor is, and moves tensors."""

    def __init__(self, counts):
        super().__init__()
        self._counts = counts

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if args and _is_on_gpu(args[0]):
            for name, answer in (("device", GPU), ("is_cpu", False), ("is_cuda", True)):
                if function == getattr(Tensor, name).__get__:
                    return answer
            if function in (Tensor.numpy, Tensor.__array__):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            if function is Tensor.tolist:
                return self._moved(args[0], to_gpu=False).tolist()
        if function is Tensor.cpu:
            return self._moved(args[0], to_gpu=False)
        if function is Tensor.to and args[1:] and _is_a_device(args[1]):
            return self._moved(args[0], to_gpu="cuda" in str(args[1])).to("cpu", *args[2:], **kwargs)
        if "cuda" not in str(kwargs.get("device")):
            return function(*args, **kwargs)
        if function is not torch.empty:
            self._counts.note(function.__name__, launches=1, waits=function is torch.tensor)
        return _put_on_gpu(function(*args, **kwargs | {"device": "cpu"}))

    def _moved(self, tensor, *, to_gpu):
        if _is_on_gpu(tensor) == to_gpu:
            return tensor
        self._counts.note("upload" if to_gpu else "download", launches=1, waits=1)
        with self._counts.paused():
            copy = torch.empty_like(tensor) if to_gpu else torch.empty(tensor.shape, dtype=tensor.dtype)
            return (_put_on_gpu(copy) if to_gpu else copy).copy_(tensor)


class _Operators(TorchDispatchMode):
    """This counts each operator that touches the GPU, and leaves its results there."""

    def __init__(self, counts):
        super().__init__()
        self._counts = counts

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # or the first call would spend seconds on importing it

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        on_host, name = [tensor for tensor in tensors if not _is_on_gpu(tensor)], operator.overloadpacket.__name__
        if len(on_host) == len(tensors) or operator.is_view:
            return operator(*args, **kwargs or {})
        if name == "copy_":
            self._counts.note(name, launches=1, waits=len(on_host))
            return operator(*args, **kwargs or {})
        waits = int(name in _READS)
        if name in _INDEXING and _is_on_gpu(args[0]):  # it uploads what is on the host, a lone number included
            waits = len(on_host) + sum(index is not None and index.dtype == torch.bool for index in args[1])
        elif any(tensor.dim() for tensor in on_host):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        self._counts.note(name, launches=name not in _ALLOCATIONS, waits=waits)
        return _put_on_gpu(operator(*args, **kwargs or {}))


class _Event:
    def __init__(self, enable_timing):
        assert enable_timing

    def record(self):
        self._at_s = time.perf_counter()

    def query(self):
        return True

    def elapsed_time(self, end):
        return 1000 * (end._at_s - self._at_s)


@contextmanager
def counted_gpu():
    """Fake a GPU inside the block, and give its `Counts`."""
    counts, generator = Counts(), torch.Generator
    fakes = {
        "Generator": lambda device: generator("cpu"),
        "cuda.Event": _Event,
        "cuda.synchronize": lambda: counts.note("synchronize", waits=1),
    }
    with ExitStack() as stack, _Placement(counts), _Operators(counts):
        for name, fake in fakes.items():
            stack.enter_context(patch(f"torch.{name}", fake))
        yield counts
