import os
import sys
from pathlib import Path

import pytest

from ctsieve.geometry import compiler


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_temporary_cache_is_the_last_resort(monkeypatch, tmp_path, home_is_writable):
    home = tmp_path / "home"
    home.mkdir()

    def access(path, mode):
        return Path(path).exists() if mode == os.F_OK else home_is_writable and path == home

    monkeypatch.setattr(os, "access", access)
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    compiler.ensure_kernel_cache()
    chosen = os.environ["NUMBA_CACHE_DIR"]
    if home_is_writable:
        assert chosen == ""
    else:
        assert Path(chosen).stat().st_mode & 0o777 == 0o700


def test_without_numba_any_number_of_samples_goes_to_numpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba.extending", None)
    monkeypatch.setattr(compiler, "_numba", compiler._numba.__wrapped__)
    assert compiler.Loops(sum).compiled_for(10 * compiler.WORTH_SAMPLES) is None
