"""Tiny chests as DICOM studies, a sender for them, and what their results say."""

import time

import numpy as np
from pydicom import uid
from pynetdicom import AE, evt

from ctsieve import Scan
from ctsieve.node.dimse import Link
from tests import dicom_files
from tests.batch.builders import ORIGIN_MM, SPACING_MM, make_chest

PATIENCE_SECONDS = 180  # for anything, since the machine may be busy
SLICES = 76


def chest(name, *, seed=0, shift_mm=0.0, lungs=True, nodule=True):
    made = make_chest(seed, lungs=lungs)
    hu = made.hu.T.copy()
    if not nodule:
        centre = np.rint((made.nodule_mm - ORIGIN_MM) / SPACING_MM).astype(int)[::-1]
        hu[tuple(slice(each - 3, each + 4) for each in centre)] = -850
    hu += np.random.default_rng(list(name.encode())).normal(0, 8, hu.shape).astype(np.int16)
    affine = np.eye(4)
    affine[:3] = np.c_[np.eye(3)[::-1] * SPACING_MM, ORIGIN_MM + shift_mm]
    return Scan.from_array(hu, affine, id=name)


def slices(name, **tags):
    """A study of classic images. Its patient is its own, unless the tags name one."""
    return list(dicom_files.slices(chest(name), **{"PatientID": f"P-{name}"} | tags))


def volume(name, scan=None, **tags):
    """A study of one Enhanced CT image, which is quicker to send."""
    return [dicom_files.enhanced(scan or chest(name), **{"PatientID": f"P-{name}"} | tags)]


def exam(name, date, patient="ANN-1", **tags):
    """One of a patient's studies. Each lies elsewhere on the table."""
    shape = {key: tags.pop(key) for key in ("lungs", "nodule") if key in tags}
    scan = chest(name, shift_mm=7.0 * (int(date[:4]) - 2020), **shape)
    return volume(name, scan, PatientID=patient, StudyDate=date, **tags)


def compressed(image, syntax):
    dicom_files.compress(image, syntax)["PixelData"].is_undefined_length = True  # as on the wire
    return image


def associate(port, images, *, title="SCANNER", called="CTSIEVE", **options):
    sender = AE(title)
    sender.acse_timeout = sender.dimse_timeout = sender.network_timeout = PATIENCE_SECONDS
    for pair in {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in images}:
        sender.add_requested_context(*pair)
    quick = evt.EVT_CONN_OPEN, lambda event: Link(event.assoc, 1024)
    return sender.associate("127.0.0.1", port, ae_title=called, evt_handlers=[quick], **options)


def send(port, images, *, abort=False, **options):
    """Gives the statuses, with None for an image that got no answer."""
    association = associate(port, images, **options)
    statuses = [
        association.send_c_store(each).get("Status") if association.is_established else None
        for each in images
    ]
    association.abort() if abort else association.release()
    return statuses


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "what was awaited never came"
        time.sleep(0.02)
    return found


def is_report(dataset):
    return dataset.SOPClassUID in (uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage)


def said(report):
    return " ".join(each.value for each in report.iterall() if each.keyword == "TextValue")


def evidence(report):
    """The UIDs of the images that it is about."""
    (series,) = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    return {each.ReferencedSOPInstanceUID for each in series.ReferencedSOPSequence}
