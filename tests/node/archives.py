"""An archive on loopback that can be told to misbehave as real ones do."""

import io
import socket
import threading
from collections import defaultdict

from pydicom import dcmread, uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, build_context, evt, sop_class

from ctsieve.node.dimse import Link
from tests.dicom_files import item
from tests.node.studies import PATIENCE_SECONDS, is_report, send, wait_for

RESULT_CLASSES = (
    *(uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage),
    *(uid.SecondaryCaptureImageStorage, uid.SegmentationStorage),
)
QUERIES = [
    getattr(sop_class, f"StudyRootQueryRetrieveInformationModel{verb}")
    for verb in ("Find", "Move", "Get")
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class FakeArchive:
    """It serves `images`, and puts what it is sent into `received`.

    `answer` gives the status for each object. With `moves_late`, it reports a C-MOVE's success
    first, and then sends without saying why. Its queries ignore all keys but the study's UID.
    """

    def __init__(self, classes=RESULT_CLASSES, syntaxes=ALL_TRANSFER_SYNTAXES, tls=None):
        self.images, self.received, self.retrieved = [], [], []
        self.answer, self.moves_late, self.node_port = lambda event: 0, False, None
        self.port, self._tls, self._entity = 0, tls, AE("PACS")
        self._entity.acse_timeout = self._entity.dimse_timeout = PATIENCE_SECONDS
        for name in (*classes, *QUERIES):
            self._entity.add_supported_context(name, syntaxes)
        for name in (uid.CTImageStorage, uid.EnhancedCTImageStorage):
            self._entity.add_supported_context(name, syntaxes, scu_role=True, scp_role=True)
        self.start()

    @property
    def address(self):
        return f"PACS@127.0.0.1:{self.port}"

    def start(self):
        handlers = [
            (evt.EVT_CONN_OPEN, lambda event: Link(event.assoc, 1024)),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_C_FIND, self._find),
            (evt.EVT_C_MOVE, self._move),
            (evt.EVT_C_GET, self._get),
        ]
        server = self._entity.start_server(
            ("127.0.0.1", self.port), False, self._tls, evt_handlers=handlers
        )
        self.port = server.server_address[1]

    def stop(self):
        self._entity.shutdown()

    def reports(self, study=None):
        mine = study and study[0].StudyInstanceUID
        every = {each.SOPInstanceUID: each for each in list(self.received) if is_report(each)}
        return [each for each in every.values() if mine in (None, each.StudyInstanceUID)]

    def report(self, study=None, version=1):
        return wait_for(lambda: self.reports(study)[version - 1 :])[0]

    def _store(self, event):
        if (status := self.answer(event)) in (0, 0xB000):
            self.received.append(dcmread(io.BytesIO(event.encoded_dataset())))
        return status

    def _find(self, event):
        query, groups = event.identifier, defaultdict(list)
        by_study = query.QueryRetrieveLevel == "STUDY"
        for image in self.images:
            if by_study or image.StudyInstanceUID == query.StudyInstanceUID:
                groups[image.StudyInstanceUID if by_study else image.SeriesInstanceUID].append(
                    image
                )
        for group in groups.values():
            answer = item(**{each.keyword: group[0].get(each.keyword) for each in query})
            answer.NumberOfSeriesRelatedInstances = len(group)
            yield 0xFF00, answer

    def _asked_for(self, event):
        self.retrieved.append(wanted := event.identifier.SeriesInstanceUID)
        return [image for image in self.images if image.SeriesInstanceUID == wanted]

    def _get(self, event):
        images = self._asked_for(event)
        yield len(images)
        yield from ((0xFF00, image) for image in images)

    def _move(self, event):
        images = self._asked_for(event)
        context = build_context(images[0].SOPClassUID, images[0].file_meta.TransferSyntaxUID)
        yield "127.0.0.1", self.node_port, {"contexts": [context]}
        if self.moves_late:
            threading.Timer(0.5, send, (self.node_port, images), {"title": "PACS"}).start()
            images = []
        yield len(images)
        yield from ((0xFF00, image) for image in images)
