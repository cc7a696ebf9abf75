"""An archive and a destination that speak DICOM's own protocol."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pynetdicom import Association, build_context, build_role, evt, sop_class
from pynetdicom.status import code_to_category

from ctsieve.exports.dicom.items import item
from ctsieve.exports.dicom.patient import verbatim
from ctsieve.io.dicom.series import CT_CLASSES
from ctsieve.node.config import ArchiveSettings, Destination
from ctsieve.node.deliveries import Delivery, DeliveryState, Receipt, receipt_for
from ctsieve.node.dimse import PLAIN, SYNTAXES, Dialler
from ctsieve.node.faults import PeerError
from ctsieve.node.intake import Intake, Sender

FIND = sop_class.StudyRootQueryRetrieveInformationModelFind  # type: ignore[attr-defined]
MOVE = sop_class.StudyRootQueryRetrieveInformationModelMove  # type: ignore[attr-defined]
GET = sop_class.StudyRootQueryRetrieveInformationModelGet  # type: ignore[attr-defined]
UNKNOWN_MOVE_DESTINATION = 0xA801
IDENTITY_GROUPS = (0x0008, 0x0010, 0x0012, 0x0020)


class DimseArchive:
    def __init__(self, settings: ArchiveSettings, dialler: Dialler, intake: Intake) -> None:
        self._settings, self._dialler, self._intake = settings, dialler, intake

    def find(self, level: str, keys: Mapping[str, str], deadline: float) -> list[Dataset]:
        query = item(QueryRetrieveLevel=level, **keys)
        if not all(map(str.isascii, keys.values())):
            query.SpecificCharacterSet = "ISO_IR 192"
        with self._asking(FIND, deadline) as association:
            answers = _answers(association, association.send_c_find(query, FIND), deadline)
            return [found for _, found in answers if found is not None]

    def retrieve(self, study_uid: str, series_uid: str, deadline: float) -> int | None:
        query = item(
            QueryRetrieveLevel="SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID=series_uid
        )
        is_move = self._settings.retrieve == "move"
        with self._asking(MOVE if is_move else GET, deadline) as association:
            if is_move:
                self._intake.expect(series_uid)
                responses = association.send_c_move(query, self._dialler.title, MOVE)
            else:
                responses = association.send_c_get(query, GET)
            *_, (last, _) = _answers(association, responses, deadline)
        if last.get("NumberOfFailedSuboperations"):
            raise PeerError("it could not send some of the images")
        return last.get("NumberOfCompletedSuboperations") or None

    @contextmanager
    def _asking(self, model: uid.UID, deadline: float) -> Iterator[Association]:
        # With a context for each syntax, the archive need convert nothing.
        classes = [*sorted(CT_CLASSES), uid.SecondaryCaptureImageStorage] if model == GET else []
        contexts = [build_context(name, syntax) for name in classes for syntax in SYNTAXES]
        with self._dialler.associated(
            self._settings,
            [build_context(model, list(PLAIN)), *contexts],
            roles=[build_role(name, scp_role=True) for name in classes],
            handlers=[(evt.EVT_C_STORE, self._store)],
            deadline=deadline,
        ) as association:
            if not any(each.abstract_syntax == model for each in association.accepted_contexts):
                raise PeerError(f"it does not offer {model.name}")
            yield association

    def _store(self, event: evt.Event) -> int:
        return int(self._intake.take(event.encoded_dataset(), Sender(is_fetch=True)).fate.status)


def _answers(
    association: Association, responses: Iterator[tuple[Dataset, Any]], deadline: float
) -> Iterator[tuple[Dataset, Any]]:
    """pynetdicom reports a dropped link as an empty status."""
    association.dimse_timeout = max(deadline - time.time(), 0.01)
    for status, found in responses:
        if "Status" not in status or time.time() > deadline:
            raise PeerError("it did not answer in time")
        if status.Status == UNKNOWN_MOVE_DESTINATION:
            raise PeerError("it does not know this node's AE title")
        if code_to_category(status.Status) not in ("Success", "Pending", "Warning"):
            raise PeerError(f"it answered with the status {status.Status:04X}")
        yield status, found
        association.dimse_timeout = max(deadline - time.time(), 0.01)


class DimseDestination:
    def __init__(self, settings: Destination, dialler: Dialler) -> None:
        self._settings, self._dialler = settings, dialler

    def send(self, deliveries: Sequence[Delivery]) -> Generator[tuple[Delivery, Receipt]]:
        classes = sorted({each.sop_class for each in deliveries})
        contexts = [build_context(name, list(PLAIN)) for name in classes]
        with self._dialler.associated(self._settings, contexts) as association:
            accepted = {each.abstract_syntax for each in association.accepted_contexts}
            for delivery in deliveries:
                if delivery.sop_class not in accepted:
                    name = uid.UID(delivery.sop_class).name
                    yield delivery, Receipt(DeliveryState.FAILED, f"it does not take {name}")
                    continue
                dataset = dcmread(delivery.path)
                # Changing to implicit VR would decode the patient's text, and encode it again.
                tags = [each for each in list(dataset.keys()) if each.group in IDENTITY_GROUPS]
                dataset.update(verbatim(dataset, tags))
                status = association.is_established and association.send_c_store(dataset)
                if not (status and "Status" in status):
                    yield delivery, Receipt(DeliveryState.WAITING, "the link was dropped")
                    return
                yield delivery, receipt_for(status.Status)
