"""Answer C-ECHO and C-STORE, for those who may call."""

from __future__ import annotations

import logging
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any

from pynetdicom import Association, build_context, evt
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import uid_to_service_class
from pynetdicom.transport import ThreadedAssociationServer

from ctsieve.core.errors import InputError
from ctsieve.io.dicom.series import CT_CLASSES
from ctsieve.node.addresses import Caller, DicomAddress, addresses_of
from ctsieve.node.config import NodeConfig
from ctsieve.node.dimse import CONNECT_SECONDS, SYNTAXES, Link, application_entity
from ctsieve.node.intake import Intake, Sender, StoreStatus
from ctsieve.node.tls import tls_context

log = logging.getLogger(__name__)

LOOPBACK, EVERYWHERE = "127.0.0.1", "0.0.0.0"
THIS_MACHINE = ("*@127.0.0.0/8", "*@::1")
VERIFICATION = "1.2.840.10008.1.1"
MOST_SILENT = 64  # connections that have yet to say something
UNKNOWN_CALLER = 0x01, 0x01, 0x03  # PS3.8 9.3.4: for good, by the user, for the calling title


def listening_host(config: NodeConfig, callers: Sequence[Caller]) -> str:
    """Loopback, unless someone elsewhere may call."""
    host = config.bind or (LOOPBACK if all(each.is_local for each in callers) else EVERYWHERE)
    if not config.allow and not all(ip_address(each).is_loopback for each in addresses_of(host)):
        raise InputError(f"to listen on {host}, say who may call, with --allow TITLE@HOST.")
    archive = config.archive
    if archive and archive.retrieve == "move" and isinstance(where := archive.where, DicomAddress):
        hosts = addresses_of(where.host)
        if not any(c.is_named(where.title) and any(map(c.is_at, hosts)) for c in callers):
            raise InputError(
                f"the archive sends priors by calling this node, which it may not. Add --allow "
                f'{where.title}@{where.host}, or set retrieve = "get" in [archive].'
            )
    return host


class _AssociationServer(ThreadedAssociationServer):
    """A port check or a silent connection never becomes an association, so it holds up none."""

    daemon_threads, block_on_close, request_queue_size = True, False, 128
    callers: Sequence[Caller] = ()
    tls: ssl.SSLContext | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._silent = threading.Semaphore(MOST_SILENT)
        super().__init__(*arguments, **options)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not any(caller.is_at(client_address[0]) for caller in self.callers):
            log.warning("warning: %s may not call, and was turned away.", client_address[0])
            return False
        return self._silent.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            request.settimeout(CONNECT_SECONDS)
            has_spoken = bool(request.recv(1, socket.MSG_PEEK))
            if has_spoken and self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
        except OSError as error:
            has_spoken = False
            if isinstance(error, ssl.SSLError):
                log.warning("warning: TLS with %s failed: %s.", client_address[0], error.reason)
        finally:
            self._silent.release()
        if has_spoken:
            super().process_request_thread(request, client_address)
        else:
            request.close()


class DicomListener:
    """It keeps, for each open association, the studies that it has sent to."""

    def __init__(self, config: NodeConfig) -> None:
        self._config, self._entity = config, application_entity(config)
        self._callers = [Caller.parse(each) for each in config.allow or THIS_MACHINE]
        self._host = listening_host(config, self._callers)
        tls = config.tls
        self._tls = tls_context(tls, is_server=True) if tls and tls.listen else None
        self._guard = threading.Lock()
        self._open: dict[Association, set[int]] = {}
        self._refused: set[Association] = set()

    @property
    def association_count(self) -> int:
        return len(self._entity.active_associations)

    @contextmanager
    def listening(self, intake: Intake) -> Iterator[tuple[str, int]]:
        """Gives the host and the port."""
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, lambda event: Link(event.assoc, self._config.limits.object_mib)),
            (evt.EVT_REQUESTED, self._negotiate),
            (evt.EVT_REJECTED, _log_rejection),
            (evt.EVT_C_STORE, self._store, [intake]),
            (evt.EVT_RELEASED, self._released, [intake]),
            (evt.EVT_ABORTED, self._forget),
            (evt.EVT_CONN_CLOSE, _stop_waiting),
        ]
        address = self._host, self._config.port
        try:
            server: Any = self._entity.make_server(
                address,
                contexts=[build_context(VERIFICATION)],
                evt_handlers=handlers,
                server_class=_AssociationServer,
            )
        except OSError as error:
            raise InputError(
                f"cannot listen on {address[0]}:{address[1]}: {error.strerror}. Give another "
                "--port."
            ) from error
        server.callers, server.tls = self._callers, self._tls
        self._entity._servers.append(server)  # as `start_server` does, which takes no class
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_address[:2]
        finally:
            server.shutdown()
            self._entity.shutdown()

    def _negotiate(self, event: evt.Event) -> None:
        association = event.assoc
        request: Any = association.requestor.primitive
        title, host = request.calling_ae_title, association.requestor.address
        if not any(caller.is_at(host) and caller.is_named(title) for caller in self._callers):
            association.acse.send_reject(*UNKNOWN_CALLER)
            _log_rejection(event)
            association.kill()
            return
        # A router sends whole studies, and would take a refused dose report for a failure.
        offered: dict[str, list[Any]] = {}
        for context in request.presentation_context_definition_list:
            offered.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax)
        association.acceptor.supported_contexts = [
            build_context(name, SYNTAXES if name in CT_CLASSES else syntaxes)
            for name, syntaxes in offered.items()
            if name == VERIFICATION or uid_to_service_class(name) is StorageServiceClass
        ]

    def _store(self, event: evt.Event, intake: Intake) -> int:
        archive = self._config.archive and self._config.archive.where
        originator = getattr(event.request, "MoveOriginatorApplicationEntityTitle", None) or ""
        sender = Sender(
            originator.strip() == self._config.title,
            isinstance(archive, DicomAddress) and archive.title == event.assoc.requestor.ae_title,
        )
        arrival = intake.take(event.encoded_dataset(), sender)
        with self._guard:
            if arrival.job is not None:
                self._open.setdefault(event.assoc, set()).add(arrival.job)
            if arrival.fate.status is StoreStatus.OUT_OF_RESOURCES:
                self._refused.add(event.assoc)
        return int(arrival.fate.status)

    def _released(self, event: evt.Event, intake: Intake) -> None:
        """An association that had an image refused for want of room has not ended well."""
        with self._guard:
            ended = set() if event.assoc in self._refused else self._open.get(event.assoc, set())
            self._drop(event.assoc)
            ended = ended.difference(*self._open.values())
        for study_id in ended:
            intake.closed(study_id)

    def _forget(self, event: evt.Event) -> None:
        with self._guard:
            self._drop(event.assoc)

    def _drop(self, ended: Association) -> None:
        """With any that died without a word."""
        self._open = {a: ids for a, ids in self._open.items() if a is not ended and a.is_alive()}
        self._refused = {a for a in self._refused if a is not ended and a.is_alive()}


def _stop_waiting(event: evt.Event) -> None:
    """Or a connection that closes before its request would count as open until the timeout."""
    if event.assoc.requestor.primitive is None:
        queue: Any = event.assoc.dul.to_user_queue
        queue.put(None)


def _log_rejection(event: evt.Event) -> None:
    request: Any = event.assoc.requestor.primitive
    answer: Any = event.assoc.acceptor.primitive
    who = request.calling_ae_title, event.assoc.requestor.address, answer.reason_str
    log.warning("warning: the call of %r from %s was rejected: %s.", *who)
