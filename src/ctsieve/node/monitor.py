"""Health and Prometheus metrics over HTTP. They hold counts, and nothing of a patient."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ctsieve.core.errors import InputError
from ctsieve.node.config import NodeConfig
from ctsieve.node.database import Database
from ctsieve.node.deliveries import DeliveryState
from ctsieve.node.intake import Intake
from ctsieve.node.listener import DicomListener
from ctsieve.node.status import tally
from ctsieve.node.studies import PriorSearch, ReaderState, StudyOutcome, StudyState

PREFIX = "ctsieve_node"


@dataclass(frozen=True, eq=False)
class NodeMetrics:
    queue: Database
    config: NodeConfig
    intake: Intake
    listener: DicomListener

    def collect(self) -> Iterator[Metric]:
        counts = tally(self.queue)
        received = CounterMetricFamily(f"{PREFIX}_received", "Objects by fate.", labels=["fate"])
        for fate, count in self.intake.fates.items():
            received.add_metric([fate], count)
        yield received
        for name, label, values, found in (
            ("studies", "state", StudyState, counts.studies),
            ("results", "outcome", StudyOutcome, counts.outcomes),
            ("prior_searches", "outcome", PriorSearch, counts.priors),
            ("readings", "state", ReaderState, counts.readers),
        ):
            family = GaugeMetricFamily(f"{PREFIX}_{name}", f"Studies by {label}.", labels=[label])
            for value in values:
                family.add_metric([value], found.get(value, 0))
            yield family
        labels = ["destination", "state"]
        objects = GaugeMetricFamily(f"{PREFIX}_objects", "Objects of results.", labels=labels)
        for address in (each.address for each in self.config.destinations):
            for state in DeliveryState:
                objects.add_metric([address, state], counts.objects.get(address, {}).get(state, 0))
        yield objects
        oldest = self.queue.value("SELECT min(last_image_at) FROM studies WHERE due_at IS NOT NULL")
        for name, words, number in (
            ("associations", "Open associations.", self.listener.association_count),
            ("store_bytes", "Images and results in the store.", counts.store_bytes),
            ("oldest_study_seconds", "The longest wait.", time.time() - oldest if oldest else 0),
        ):
            yield GaugeMetricFamily(f"{PREFIX}_{name}", words, number)


@contextmanager
def monitoring(
    metrics: NodeMetrics, problems: Callable[[], list[str]]
) -> Iterator[tuple[str, int]]:
    """Serve /health and /metrics. Gives the host and the port."""
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, kind, body = HTTPStatus.NOT_FOUND, "text/plain; charset=utf-8", b""
            if self.path == "/metrics":
                status, kind, body = HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(registry)
            elif self.path == "/health":
                found = problems()
                status = HTTPStatus.SERVICE_UNAVAILABLE if found else HTTPStatus.OK
                body = "\n".join([*(found or ["ok"]), ""]).encode()
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    host, port = metrics.config.http_bind, metrics.config.http_port or 0
    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}. Give another --http-port."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield host, server.server_port
        finally:
            server.shutdown()
