"""Where PyTorch trains, and in what precision."""

import torch

from ctsieve.core.errors import InputError


def torch_device(name: str) -> torch.device:
    """The device for `auto`, `cpu` or `cuda`. Asking for one that is absent is an error."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {name!r}. Choose auto, cpu or cuda.")
    available = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not available:
        raise InputError(
            "PyTorch finds no CUDA device. Install its CUDA build, or pass --device cpu."
        )
    return torch.device("cuda" if available else "cpu")


def half_precision(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision. A CPU gains only if it multiplies bfloat16 natively."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None
