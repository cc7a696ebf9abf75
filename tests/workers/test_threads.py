import threading

import pytest

from ctsieve.workers.threads import begun


@pytest.mark.parametrize(("threads", "is_here"), [("1", True), ("2", False)])
def test_work_begins_on_another_thread_only_if_one_is_allowed(monkeypatch, threads, is_here):
    monkeypatch.setenv("CTSIEVE_THREADS", threads)
    assert (begun(threading.get_ident)() == threading.get_ident()) == is_here
