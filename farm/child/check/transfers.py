"""Moves small things between the host and a GPU together, because the host waits for the device at every copy."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Flag = bool | Tensor  # a GPU's answer stays there until `settled` fetches it


def uploaded(indices: Sequence[NDArray[np.int64]], device: torch.device) -> list[Tensor]:
    """Return these arrays as tensors on the device, in memory of their own."""
    joined = torch.from_numpy(np.concatenate([each.ravel() for each in indices])).to(device)
    parts = joined.split([each.size for each in indices])
    return [part.view(each.shape) for part, each in zip(parts, indices, strict=True)]


def settled(*groups: Sequence[Flag]) -> list[bool]:
    """Return, for each group, whether any of its flags is true."""
    pending = [flag for group in groups for flag in group if isinstance(flag, Tensor)]
    fetched = iter(torch.stack(pending).tolist() if pending else ())
    answers = [[next(fetched) if isinstance(flag, Tensor) else flag for flag in group] for group in groups]
    return list(map(any, answers))
