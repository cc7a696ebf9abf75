import os
from pathlib import Path

import pytest

from ctsieve.geometry import kernel_cache


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_temporary_cache_is_the_last_resort(monkeypatch, tmp_path, home_is_writable):
    home = tmp_path / "home"
    home.mkdir()

    def access(path, mode):
        return Path(path).exists() if mode == os.F_OK else home_is_writable and path == home

    monkeypatch.setattr(os, "access", access)
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    kernel_cache.ensure_kernel_cache()
    chosen = os.environ["NUMBA_CACHE_DIR"]
    if home_is_writable:
        assert chosen == ""
    else:
        assert Path(chosen).stat().st_mode & 0o777 == 0o700
