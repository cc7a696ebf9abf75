import threading

import pytest

from ctsieve.workers.threads import in_background, map_threads, thread_count


@pytest.mark.parametrize(("threads", "is_here"), [("1", True), ("2", False)])
def test_work_begins_on_another_thread_only_if_one_is_allowed(monkeypatch, threads, is_here):
    monkeypatch.setenv("CTSIEVE_THREADS", threads)
    assert (in_background(threading.get_ident)() == threading.get_ident()) == is_here


@pytest.mark.parametrize(("items", "threads", "share"), [(1, None, 6), (2, None, 3), (9, 4, 1)])
def test_a_map_within_a_map_gets_its_share_of_the_threads(monkeypatch, items, threads, share):
    monkeypatch.setenv("CTSIEVE_THREADS", "6")
    assert map_threads(lambda _: thread_count(), range(items), threads) == [share] * items
    assert thread_count() == 6
