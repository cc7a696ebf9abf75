"""Take in one DICOM object, from wherever it came, and decide whether it starts a job."""

from __future__ import annotations

import hashlib
import logging
import shutil
import sqlite3
import threading
import time
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from pathlib import Path

from ctsieve.io.dicom.header import DEFLATED, UNDEFINED_LENGTH, Header, read_header, text
from ctsieve.io.dicom.pixels import pixel_format
from ctsieve.io.dicom.series import CT_CLASSES, skip_reason
from ctsieve.io.sources.refusal import ScanError
from ctsieve.io.sources.storage import File
from ctsieve.node import studies
from ctsieve.node.config import NodeConfig
from ctsieve.node.disk import Disk
from ctsieve.node.store import Store, put
from ctsieve.node.studies import StudyRow, StudyState
from ctsieve.store.keys import DIGITS, content_key

log = logging.getLogger(__name__)

END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
EXPECTED_SECONDS = 3600  # for which an archive may go on answering a C-MOVE
_UNDER_WAY = "SELECT is_unclosed FROM studies WHERE key = ? AND state = ?"
SETTLING_SHARE = 0.1  # of the quiet time, after which the work begins on trial


class StoreStatus(IntEnum):
    """PS3.4 B.2.3."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


class Fate(StrEnum):
    STORED = "stored"
    RESENT = "resent"
    REPLACED = "replaced"
    NOT_CT = "not_ct"
    DAMAGED = "damaged"
    NO_ROOM = "no_room"

    @property
    def status(self) -> StoreStatus:
        if self is Fate.DAMAGED:
            return StoreStatus.CANNOT_UNDERSTAND
        return StoreStatus.OUT_OF_RESOURCES if self is Fate.NO_ROOM else StoreStatus.SUCCESS


@dataclass(frozen=True)
class Sender:
    """`is_fetch` is known of a C-GET, of DICOMweb and of most C-MOVEs.

    An archive need not say that a C-STORE answers a C-MOVE, so whatever `is_archive` may.
    """

    is_fetch: bool = False
    is_archive: bool = False


@dataclass(frozen=True)
class Arrival:
    """`job` is the study that is now waiting for more of the same, if any."""

    fate: Fate
    job: int | None = None


def series_key(series_uid: str) -> str:
    return content_key(series_uid)


def _study_key(header: Header) -> str:
    """One UID can stand for two patients' studies, which must never be mixed."""
    return content_key(header.study_uid, *map(header.words, ("PatientID", "IssuerOfPatientID")))


class Intake:
    """`fates` counts the objects since the start."""

    def __init__(self, store: Store, disk: Disk, config: NodeConfig) -> None:
        self._store, self._queue, self._disk, self._config = store, store.queue, disk, config
        self._counting = threading.Lock()
        self.fates: Counter[Fate] = Counter(dict.fromkeys(Fate, 0))
        self.is_refusing = False

    def take(self, data: bytes, sender: Sender) -> Arrival:
        """`data` is a DICOM file. One that is kept is on the disk when this returns."""
        try:
            arrival = self._take(data, sender)
        except ScanError:
            log.warning("warning: an image was refused, as it is damaged or cut short.")
            arrival = Arrival(Fate.DAMAGED)
        except (OSError, sqlite3.OperationalError):
            arrival = Arrival(Fate.NO_ROOM)
        if arrival.fate is Fate.NO_ROOM and not self.is_refusing:
            log.error("error: images are refused, as the store is full or cannot be written.")
        self.is_refusing = arrival.fate is Fate.NO_ROOM
        with self._counting:
            self.fates[arrival.fate] += 1
        return arrival

    def expect(self, series_uid: str) -> None:
        """Call it before a C-MOVE, so that what it brings starts no job, even after a restart."""
        until = time.time() + EXPECTED_SECONDS
        self._queue.change("REPLACE INTO requests VALUES (?, ?)", series_key(series_uid), until)

    def closed(self, study_id: int) -> None:
        """The last association that sent to the study has ended well."""
        self._queue.change(
            "UPDATE studies SET is_unclosed = 0, stamp = stamp + 1, due_at = ? "
            "WHERE id = ? AND due_at IS NOT NULL",
            *(time.time() + SETTLING_SHARE * self._config.quiet_seconds, study_id),
        )

    def _take(self, data: bytes, sender: Sender) -> Arrival:
        if not self._disk.make_room(len(data)):
            return Arrival(Fate.NO_ROOM)
        with self._store.staged(data) as staged:
            header = read_header(File.at(staged))
            if header is None:
                return Arrival(Fate.DAMAGED)
            if header.sop_class not in CT_CLASSES and text(header.dataset, "Modality") != "CT":
                return Arrival(Fate.NOT_CT)
            is_slice = header.sop_class in CT_CLASSES and skip_reason(header) is None
            if is_slice and not _is_whole(header, data):
                raise ScanError(staged, "it is cut short")
            start = 0 if header.syntax == DEFLATED else header.start + (header.pixel_offset or 0)
            pixels = hashlib.sha256(memoryview(data)[start:]).hexdigest()[:DIGITS]
            with self._queue.exclusive():
                # A study is examined from its files. So once the disk knows that more of them are
                # on their way, their rows need not wait for it.
                is_known = self._queue.value(_UNDER_WAY, _study_key(header), StudyState.ARRIVING)
                with self._queue.transaction(is_durable=not is_known):
                    return self._record(staged, header, pixels, sender, is_slice=is_slice)

    def _record(
        self, staged: Path, header: Header, pixels: str, sender: Sender, *, is_slice: bool
    ) -> Arrival:
        queue, study = self._queue, self._study_of(header)
        series = series_key(header.series_uid)
        # By place too, since an anonymiser may give all images one UID.
        name = content_key(
            [text(header.dataset, k) for k in ("SOPInstanceUID", "ImagePositionPatient")]
        )
        image = study.id, series, name
        rows = queue.rows("SELECT * FROM images WHERE (study, series, name) = (?, ?, ?)", *image)
        old = rows[0] if rows else None
        # In another syntax, the same picture has other bytes.
        differs = old is not None and old["syntax"] == header.syntax and old["pixels"] != pixels
        is_new, is_fetched = old is None or differs, self._is_fetched(series, sender)
        is_asked = is_slice and not is_fetched
        starts_job = is_asked and (is_new or (old is not None and old["is_fetched"]))
        cells: dict[str, object] = {"deleted_at": None}
        if is_written := old is None or differs or not old["is_held"]:
            folder = self._store.slices(study.id) if is_slice else self._store.aside(study.id)
            target = folder / series / f"{name}.dcm"
            if old is not None and differs and old["is_held"]:
                self._set_aside(target, self._store.aside(study.id) / f"{name}-{old['pixels']}.dcm")
            cells |= {"bytes": study.bytes + staged.stat().st_size, "revision": study.revision + 1}
            put(staged, target)
            was_sent = old is not None and not old["is_fetched"]
            queue.change(
                "REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?, 1)",
                *(*image, header.syntax, pixels, is_fetched and not was_sent),
            )
        elif starts_job:
            queue.change(
                "UPDATE images SET is_fetched = 0 WHERE (study, series, name) = (?, ?, ?)", *image
            )
        now = time.time()
        if starts_job:
            if study.state != StudyState.ARRIVING:  # what was deleted must count if it comes again
                queue.change("DELETE FROM images WHERE study = ? AND NOT is_held", study.id)
            cells |= dict.fromkeys(("failing_since", "priors_since", "reader"))
            cells |= {"state": StudyState.ARRIVING, "attempts": 0, "note": ""}
        if is_job := starts_job or (is_asked and study.is_unfinished):
            cells |= {"is_unclosed": True, "due_at": now + self._config.quiet_seconds}
        if is_job or is_written:
            studies.update(queue, study, **cells, last_image_at=now, stamp=study.stamp + 1)
        fate = Fate.REPLACED if differs else Fate.STORED if is_new else Fate.RESENT
        return Arrival(fate, study.id if is_job else None)

    def _study_of(self, header: Header) -> StudyRow:
        key = _study_key(header)
        while not (found := studies.select(self._queue, "key = ?", key)):
            study_id = self._queue.insert(
                "studies",
                key=key,
                uid=header.study_uid,
                patient=content_key(header.words("PatientID")),
                date=header.date and header.date.isoformat(),
                state=StudyState.HELD,
                last_image_at=time.time(),
            )
            # A transaction that failed may have left another study's file under this number.
            shutil.rmtree(self._store.study(study_id), ignore_errors=True)
        return found[0]

    def _is_fetched(self, series: str, sender: Sender) -> bool:
        if sender.is_fetch:  # this archive marks its answers, so any other image is a request
            self._queue.change("DELETE FROM requests WHERE series = ?", series)
            return True
        asked = "SELECT 1 FROM requests WHERE series = ? AND until > ?"
        return sender.is_archive and bool(self._queue.value(asked, series, time.time()))

    def _set_aside(self, path: Path, target: Path) -> None:
        with self._store.staged(path.read_bytes()) as staged:
            put(staged, target)
        log.warning("warning: an image came again with other pixels. The later one is examined.")


def _is_whole(header: Header, data: bytes) -> bool:
    if header.pixel_offset is None:
        return False
    pixel_format(header)  # refuses uncompressed pixels that are too few
    is_compressed = header.pixel_length == UNDEFINED_LENGTH
    return not is_compressed or data.rfind(END_OF_FRAMES, header.start + header.pixel_offset) >= 0
