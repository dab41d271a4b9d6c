"""Names the layer of the model that is making a GEMM call, such as `GPT2MLP.c_fc`, which becomes the case's name.

In a backward pass no layer is on the stack, so the name is looked up by the number of the autograd node.
"""

from __future__ import annotations

import sys
from types import FrameType

import torch
from torch.nn import Module

_MODULE_CALL = Module._call_impl.__code__
_REMEMBERED_NODES = 2**16

_names_of_nodes: dict[int, tuple[int, str]] = {}  # by the node's number, modulo `_REMEMBERED_NODES`


def caller_name() -> str:
    """Return the layer's name, with "backward" after it in a backward pass. It is empty outside any layer."""
    node = torch._C._current_autograd_node()
    # A checkpoint runs its forward pass again during the backward one, with gradients on.
    name = _layer_on_the_stack() if node is None or torch.is_grad_enabled() else ""
    if node is not None and not name:
        return f"{_name_of_node(node._sequence_nr())} backward".lstrip()
    number = torch._C._autograd._get_sequence_nr() - 1  # autograd has just made this call's node, if it needs one
    if not _name_of_node(number):
        _names_of_nodes[number % _REMEMBERED_NODES] = number, name
    return name


def _name_of_node(number: int) -> str:
    remembered, name = _names_of_nodes.get(number % _REMEMBERED_NODES, (None, ""))
    return name if remembered == number else ""


def _layer_on_the_stack() -> str:
    layers: list[Module] = []
    frame: FrameType | None = sys._getframe()
    while frame and len(layers) < 2:
        if frame.f_code is _MODULE_CALL:
            layers.append(frame.f_locals["self"])
        frame = frame.f_back
    for owner in layers[1:]:
        for attribute, child in owner._modules.items():
            if child is layers[0]:
                return f"{type(owner).__name__}.{attribute}"
    return type(layers[0]).__name__ if layers else ""
