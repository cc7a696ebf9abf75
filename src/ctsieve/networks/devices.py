"""Where PyTorch computes, and in which precision."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from ctsieve.core.devices import check_device
from ctsieve.core.errors import InputError

log = logging.getLogger(__name__)

CPU, GPU = torch.device("cpu"), torch.device("cuda")

_SETTINGS = threading.Lock()  # PyTorch's are those of the whole process


def torch_device(name: str) -> torch.device:
    """The device for `auto`, `cpu` or `cuda`. Asking for one that does not work is an error."""
    check_device(name)
    if name == "cpu":
        return CPU
    if not (obstacle := cuda_obstacle()):
        return GPU
    if name == "cuda":
        raise InputError(f"{obstacle}, or pass --device cpu.")
    if torch.cuda.is_available():
        log.warning("Using the CPU, because %s, or pass --device cpu.", obstacle)
    return CPU


def is_gpu(device: torch.device) -> bool:
    return device.type == GPU.type


@cache
def cuda_obstacle() -> str:
    """Why CUDA cannot be used and what to do about it, or nothing if it can."""
    if not torch.backends.cuda.is_built():
        return "PyTorch finds no CUDA device, as this is its CPU build. Install its CUDA build"
    if not torch.cuda.is_available():
        return "PyTorch finds no CUDA device. Check that `nvidia-smi` lists a GPU"
    try:  # cuDNN is first needed by a convolution
        voxels = torch.zeros(1, 1, 4, 4, 4, device=GPU)
        torch.nn.functional.conv3d(voxels, voxels).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        return f"PyTorch cannot use the GPU ({reason}). Install a build that suits it"
    return ""


def half_precision(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision. Where bfloat16 is not native, a CPU gains nothing by either."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_native else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


@contextmanager
def full_precision() -> Iterator[None]:
    """Compute in float32, one thread at a time. CUDA's TF32 keeps ten bits, and moves scores."""
    kinds = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    with _SETTINGS, torch.inference_mode():
        before = [kind.fp32_precision for kind in kinds]
        try:
            for kind in kinds:
                kind.fp32_precision = "ieee"
            yield
        finally:
            for kind, precision in zip(kinds, before, strict=True):
                kind.fp32_precision = precision
