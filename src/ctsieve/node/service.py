"""Put the node's parts together, start them, and stop them in order."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ctsieve.batch import folder as run_layout
from ctsieve.batch.engine import Engine
from ctsieve.core.errors import InputError
from ctsieve.node.addresses import DicomAddress
from ctsieve.node.archive import RemoteArchive
from ctsieve.node.config import Destination, NodeConfig
from ctsieve.node.deliveries import fail_orphans, resume_deliveries
from ctsieve.node.dimse import Dialler
from ctsieve.node.dimse_peers import DimseArchive, DimseDestination
from ctsieve.node.disk import Disk
from ctsieve.node.drafting import Drafter
from ctsieve.node.duties import Duties
from ctsieve.node.examiner import Examiner
from ctsieve.node.faults import described
from ctsieve.node.intake import Intake
from ctsieve.node.listener import DicomListener
from ctsieve.node.monitor import NodeMetrics, monitoring
from ctsieve.node.pipeline import Pipeline
from ctsieve.node.priors import PriorFinder
from ctsieve.node.publishing import Publisher
from ctsieve.node.readers import Readers
from ctsieve.node.sending import Outbox, Transport
from ctsieve.node.store import Store, held_store
from ctsieve.node.studies import restart_timers
from ctsieve.node.web_peers import WebArchive, WebDestination, secret_in

log = logging.getLogger(__name__)

POLL_SECONDS, SLOW_POLL_SECONDS, TIDY_SECONDS = 0.1, 0.5, 5.0
FEWEST_AT_ONCE, AT_ONCE_ON_A_CLUSTER = 4, 16  # studies, some of which only wait for an archive


@dataclass(frozen=True)
class RunningNode:
    """The addresses are hosts with their ports."""

    store: Store
    intake: Intake
    address: tuple[str, int]
    http_address: tuple[str, int] | None


@contextmanager
def running_node(path: Path, config: NodeConfig) -> Iterator[RunningNode]:
    """The node works until the block ends. It listens only once all else has proved usable."""
    listener, dialler, duties = DicomListener(config), Dialler(config), Duties()
    for peer in config.peers:
        for file in filter(None, (peer.password_file, peer.token_file)):
            secret_in(file)
    with ExitStack() as stack:
        store = stack.enter_context(held_store(path))
        claim = stack.enter_context(run_layout.claimed(store.path, "detect"))
        engine = stack.enter_context(
            Engine(
                config.model,
                device=config.device,
                workers=config.workers,
                scheduler=config.scheduler,
            )
        )
        examiner = Examiner(store, engine, config, duties.stopping)
        if (run := examiner.run_of({})).task != "lung-nodule" and run.region != "lung":
            raise InputError(f"the model is for the task {run.task}, and a node for lung nodules.")
        disk, publisher = Disk(store, config), Publisher(store, examiner, claim)
        intake = Intake(store, disk, config)
        restart_timers(store.queue)
        resume_deliveries(store.queue)
        for last_step in (
            partial(_publish_last, publisher),
            duties.join,
            engine.close,
            dialler.close,
        ):
            stack.callback(last_step)
        stack.callback(duties.stopping.set)
        address, http_address = stack.enter_context(listener.listening(intake)), None
        if config.http_port is not None:
            metrics = NodeMetrics(store.queue, config, intake, listener)
            problems = partial(_problems, disk, duties)
            http_address = stack.enter_context(monitoring(metrics, problems))

        drafter, archive = Drafter(store, config, examiner), _archive(config, dialler, intake)
        finder = PriorFinder(store.queue, examiner, archive, config.priors, duties.stopping)
        pipeline = Pipeline(drafter, finder, duties.stopping)
        at_once = AT_ONCE_ON_A_CLUSTER if config.scheduler else config.workers or os.cpu_count()
        for _ in range(max(at_once or 1, FEWEST_AT_ONCE)):
            duties.start("working", pipeline.step, POLL_SECONDS)
        for each in config.destinations:
            transport, hours = _transport(each, config, dialler), config.limits.retry_hours
            outbox = Outbox(store, each.address, transport, hours, duties.stopping)
            duties.start(f"sending to {each.address}", outbox.step, POLL_SECONDS)
        if config.audience(reviewed=True):
            duties.start("reading verdicts", Readers(drafter).step, SLOW_POLL_SECONDS)
        addresses = [each.address for each in config.destinations]
        duties.start("sending", partial(fail_orphans, store.queue, addresses), TIDY_SECONDS)
        duties.start("writing the run", publisher.step, SLOW_POLL_SECONDS)
        duties.start("examining held studies again", publisher.renew, TIDY_SECONDS)
        duties.start("deleting", disk.tidy, TIDY_SECONDS)
        yield RunningNode(store, intake, address, http_address)


def _archive(config: NodeConfig, dialler: Dialler, intake: Intake) -> RemoteArchive | None:
    if config.archive is None:
        return None
    if isinstance(config.archive.where, DicomAddress):
        return DimseArchive(config.archive, dialler, intake)
    return WebArchive(config.archive, config, intake)


def _transport(destination: Destination, config: NodeConfig, dialler: Dialler) -> Transport:
    if isinstance(destination.where, DicomAddress):
        return DimseDestination(destination, dialler)
    return WebDestination(destination, config)


def _problems(disk: Disk, duties: Duties) -> list[str]:
    """What keeps the node itself from its work. Another system that is down is not among them."""
    full = ["the store is full, and images are refused"] * disk.is_full
    return [*full, *(f"{name} fails" for name in list(duties.faults))]


def _publish_last(publisher: Publisher) -> None:
    try:
        publisher.publish()
    except Exception as error:  # the next start does it
        log.error("error: writing the run: %s.", described(error))
