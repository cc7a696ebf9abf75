import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import ONNX Runtime before ctsieve

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time of day, and parallel workers must agree on the tests' names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def gpu(monkeypatch):
    """The route for CUDA, in this process, with the CPU standing in for the GPU."""
    import torch

    from ctsieve.model import sessions
    from ctsieve.networks import devices

    monkeypatch.setattr(devices, "GPU", torch.device("cpu"))
    monkeypatch.setattr(devices, "cuda_obstacle", lambda: "")
    monkeypatch.setattr(sessions, "_may_be_gpu", lambda: True)
    return devices.GPU
