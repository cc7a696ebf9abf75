from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec

import pytest

from tests.batch.conftest import model, read  # noqa: F401

collect_ignore_glob = [] if find_spec("pynetdicom") else ["test_*.py"]


@dataclass
class Started:
    """A node that runs in this process."""

    node: object
    stack: ExitStack

    @property
    def port(self):
        return self.node.address[1]

    @property
    def store(self):
        return self.node.store

    @property
    def status(self):
        from ctsieve.node.status import node_status

        return node_status(self.store.queue)

    def waits_because(self, reason):
        from tests.node.studies import wait_for

        wait_for(lambda: [entry for entry in self.status.waiting if reason in entry.why])

    def settle(self):
        """Wait until it has nothing left to do."""
        from tests.node.studies import wait_for

        wait_for(lambda: not self.status.waiting)
        return self.status

    def stop(self):
        self.stack.close()


@pytest.fixture
def archives():
    from tests.node.archives import FakeArchive

    with ExitStack() as stack:

        def make(**options):
            stack.callback((made := FakeArchive(**options)).stop)
            return made

        yield make


@pytest.fixture
def archive(archives):
    return archives()


@pytest.fixture
def start(tmp_path, model, read, archive, monkeypatch):  # noqa: F811
    """Start a node that sends to `archive`. It waits for ever for a study that seems unfinished."""
    from ctsieve.node import completeness, studies
    from ctsieve.node.config import load_config
    from ctsieve.node.service import running_node

    monkeypatch.setattr(studies, "FIRST_DELAY_SECONDS", 0.1)
    monkeypatch.setattr(studies, "LONGEST_DELAY_SECONDS", 1.0)
    monkeypatch.setattr(completeness, "COUNTING_SECONDS", 180)
    usual = {"port": 0, "model": model, "quiet_seconds": 0.1, "patience_seconds": 3600}
    usual |= {"destinations": [{"address": archive.address}], "limits": {"free_gib": 0}}
    with ExitStack() as every:

        def started(**settings):
            stack, config = every.enter_context(ExitStack()), load_config(None, usual | settings)
            node = stack.enter_context(running_node(tmp_path / "store", config))
            archive.node_port = node.address[1]
            return Started(node, stack)

        yield started
