"""The names of the devices that networks can run on."""

from ctsieve.core.errors import InputError


def check_device(name: str) -> None:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {name!r}. Choose auto, cpu or cuda.")
