"""What all DICOM associations share, in either direction: syntaxes, limits and timeouts."""

from __future__ import annotations

import logging
import math
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from pydicom import uid
from pynetdicom import AE, Association, _config, evt
from pynetdicom.presentation import PresentationContext

from ctsieve.io.dicom.codecs import KINDS
from ctsieve.io.sources.limits import MIB
from ctsieve.node.addresses import DicomAddress
from ctsieve.node.config import NodeConfig, Peer
from ctsieve.node.faults import PeerError
from ctsieve.node.tls import tls_context

log = logging.getLogger(__name__)

PDU_BYTES = MIB
CONNECT_SECONDS, ANSWER_SECONDS, IDLE_SECONDS = 10, 60, 120

_LOSSLESS = (
    *(uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL),
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.RLELossless),
)
PLAIN = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_RARE = (uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
# In order of choice. A sender may be unable to decompress, and must not be asked to lose detail.
SYNTAXES = list(dict.fromkeys([*_LOSSLESS, *PLAIN, *_RARE, *KINDS]))


def application_entity(config: NodeConfig) -> AE:
    # Queries name patients, and describing each message costs time.
    _config.LOG_HANDLER_LEVEL = "none"
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    entity = AE(config.title)
    entity.maximum_pdu_size, entity.maximum_associations = PDU_BYTES, config.limits.associations
    entity.connection_timeout, entity.acse_timeout = CONNECT_SECONDS, ANSWER_SECONDS
    entity.dimse_timeout, entity.network_timeout = ANSWER_SECONDS, IDLE_SECONDS
    entity.require_called_aet = True
    return entity


class Link:
    """Reads in place of pynetdicom, which trusts any declared length and waits for ever.

    It also turns off the delays of TCP, which cost 40 ms an object.
    """

    def __init__(self, association: Association, object_mib: float) -> None:
        transport: Any = association.dul.socket
        self._socket, self._object_mib, self._unanswered = transport.socket, object_mib, 0
        self._socket.settimeout(IDLE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport.recv = self._read
        association.bind(evt.EVT_DIMSE_SENT, self._answered)
        if association.is_requestor:
            # Its idle thread would sometimes take an answer, or the news that the link has
            # dropped, from the caller, who then waits until the timeout. Only callers block.
            messages: Any = association.dimse
            take = messages.get_msg
            messages.get_msg = lambda block=False: take(block) if block else (None, None)

    def _answered(self, _: evt.Event) -> None:
        self._unanswered = 0

    def _read(self, count: int) -> bytearray:
        self._unanswered += count
        if count > 2 * PDU_BYTES or self._unanswered > self._object_mib * MIB:
            log.warning(
                "warning: a connection was closed, as it sent no DICOM or an object over %g MiB.",
                self._object_mib,
            )
            raise ConnectionAbortedError
        data, done = bytearray(count), 0
        while done < count:
            if hasattr(socket, "TCP_QUICKACK"):  # Linux forgets it after each use
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (more := self._socket.recv_into(memoryview(data)[done:])):
                return data[:done]
            done += more
        return data


class Dialler:
    """Opens associations with other systems, from any thread."""

    def __init__(self, config: NodeConfig) -> None:
        self.title, self._object_mib = config.title, config.limits.object_mib
        self._config = config
        self._entities: WeakSet[AE] = WeakSet()
        self._tls = config.tls and tls_context(config.tls, is_server=False)

    def close(self) -> None:
        for entity in list(self._entities):
            entity.shutdown()

    @contextmanager
    def associated(
        self,
        peer: Peer,
        contexts: Sequence[PresentationContext],
        *,
        roles: Sequence[Any] = (),
        handlers: Sequence[Any] = (),
        deadline: float = math.inf,
    ) -> Iterator[Association]:
        """If the peer refuses every context, the association is given, but is not established."""
        where = peer.where
        assert isinstance(where, DicomAddress)

        def opened(event: evt.Event) -> None:
            Link(event.assoc, self._object_mib)
            event.assoc.network_timeout = None  # a C-MOVE can be silent for long

        if (seconds := deadline - time.time()) <= 0:
            raise PeerError("it did not answer in time")
        entity = application_entity(self._config)
        entity.connection_timeout = min(CONNECT_SECONDS, seconds)
        entity.acse_timeout = min(ANSWER_SECONDS, seconds)
        self._entities.add(entity)
        try:
            association = entity.associate(
                *(where.host, where.port, list(contexts), where.title, PDU_BYTES, list(roles)),
                tls_args=(self._tls, where.host) if peer.tls and self._tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, opened), *handlers],
            )
        except OSError as error:
            raise PeerError("its host cannot be found") from error
        if association.is_rejected:
            raise PeerError("it rejected the association, so check both AE titles")
        if not (association.is_established or association.rejected_contexts):
            raise PeerError("it cannot be reached")
        try:
            yield association
            association.release()
        finally:
            if association.is_established:
                association.abort()
