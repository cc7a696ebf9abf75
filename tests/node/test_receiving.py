"""What is acknowledged, when a study is complete, and what starts a job."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE

from ctsieve.node.completeness import Doubt
from ctsieve.node.intake import Fate, Sender
from tests import dicom_files
from tests.node.studies import (
    SLICES,
    associate,
    chest,
    compressed,
    evidence,
    said,
    send,
    slices,
    volume,
    wait_for,
)


def held_files(node):
    return sorted(node.store.path.glob("node/studies/*/slices/*/*"))


def test_a_study_gets_one_set_of_results_and_a_resend_none(start, archive):
    node, study = start(), slices("a")
    assert send(node.port, study) == [0] * SLICES
    assert len(held_files(node)) == SLICES
    report = archive.report()
    assert evidence(report) == {each.SOPInstanceUID for each in study}
    assert "N1" in said(report) and "No prior" in said(report)
    assert "Lung-RADS" not in said(report)
    assert [each.Modality for each in archive.received] == ["OT", "OT", "SR"]
    packed = compressed(deepcopy(study[3]), uid.JPEGLSLossless)
    assert send(node.port, [*study[:5], packed]) == [0] * 6
    assert node.status.tally.studies == {"done": 1}
    assert len(held_files(node)) == SLICES and len(archive.received) == 3


def test_results_captures_and_localizers_start_no_job(start, archive):
    node = start()
    send(node.port, volume("a"))
    archive.report()
    theirs = slices("b", SOPClassUID=uid.SecondaryCaptureImageStorage)[:12]
    scout = slices("c", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:1]
    assert set(send(node.port, [*archive.received, *theirs, *scout])) == {0}
    assert node.settle().tally.studies == {"done": 1, "held": 2}
    assert len(archive.reports()) == 1


def test_every_image_restarts_the_quiet_time_and_the_work_is_done_within_it(start, archive):
    node, study = start(quiet_seconds=3600), slices("a")
    due = "SELECT due_at FROM studies"

    def drafted_until(images):
        send(node.port, images)
        wait_for(lambda: not node.store.queue.value("SELECT is_unclosed FROM studies"))
        node.store.queue.change("UPDATE studies SET due_at = 0")  # skip a tenth of the hour
        wait_for(lambda: node.status.tally.studies == {"ready": 1})
        return node.store.queue.value(due)

    assert drafted_until(study[:-1]) < drafted_until(study[-1:])
    assert archive.received == [] and node.store.queue.value("SELECT count(*) FROM sets") == 1


def test_an_open_or_aborted_association_a_gap_and_cut_lungs_are_reasons_to_wait(start, archive):
    node, study = start(), slices("a")
    association = associate(node.port, study)
    for image in study[:30]:
        association.send_c_store(image)
    node.waits_because(Doubt.UNCLOSED)
    association.release()
    node.waits_because(Doubt.CUT_OFF)
    send(node.port, study[40:])
    node.waits_because(Doubt.GEOMETRY)
    send(node.port, study[25:40], abort=True)
    node.waits_because(Doubt.UNCLOSED)
    assert archive.received == []
    send(node.port, study[38:40])
    assert len(evidence(archive.report())) == SLICES
    node.settle()
    assert len(archive.reports()) == 1


def test_the_archives_count_is_a_reason_to_wait(start, archive):
    archive.images = study = slices("a")
    node = start(archive={"address": archive.address})
    send(node.port, study[:-1])
    node.waits_because(Doubt.COUNT)
    send(node.port, study[-1:])
    assert len(evidence(archive.report())) == SLICES


def test_waiting_ends_in_a_visible_result_and_late_slices_replace_it(start, archive):
    node, study = start(), slices("a")
    send(node.port, study[:30] + study[31:])
    node.waits_because(Doubt.GEOMETRY)
    node.store.queue.change("UPDATE studies SET last_image_at = 0, due_at = 0")  # years pass
    first = archive.report()
    assert "Not examined, because: missing slice" in said(first)
    assert "flagged" not in said(first) and str(node.store.path) not in said(first)
    send(node.port, study[30:31])
    second = archive.report(version=2)
    replaced = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert replaced.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert "N1" in said(second) and len(evidence(second)) == SLICES


def test_nothing_flagged_and_no_lungs_are_different_results(start, archive):
    node = start(patience_seconds=0.1)
    clear, other = volume("a", chest("a", nodule=False)), volume("b", chest("b", lungs=False))
    send(node.port, clear + other)
    assert "No finding was flagged" in said(archive.report(clear))
    assert "Not examined, because" in said(archive.report(other))
    assert "flagged" not in said(archive.report(other))
    pages = {each.ImageComments.splitlines()[0] for each in archive.received if "Rows" in each}
    assert pages == {"Nothing flagged", "Not examined"}


def test_every_syntax_that_is_decoded_is_taken_and_none_is_converted_to(start, archive):
    node, study = start(), slices("a")
    for image, syntax in zip(study[30:], dicom_files.ENCODERS, strict=False):
        compressed(image, syntax)
    study[0].file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    study[1].file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    study[2].compress(uid.RLELossless, generate_instance_uid=False)
    assert set(send(node.port, study)) == {0}
    assert len(evidence(archive.report())) == SLICES and "N1" in said(archive.report())
    sender = AE()
    for offer in (uid.JPEGLSLossless, uid.JPEG2000):
        sender.add_requested_context(uid.CTImageStorage, [offer, uid.ExplicitVRLittleEndian])
    sender.add_requested_context(uid.CTImageStorage, uid.JPEG2000)
    association = sender.associate("127.0.0.1", node.port, ae_title="CTSIEVE")
    chosen = [each.transfer_syntax[0] for each in association.accepted_contexts]
    association.release()
    assert chosen == [uid.JPEGLSLossless, uid.ExplicitVRLittleEndian, uid.JPEG2000]


def test_an_image_that_is_cut_short_is_not_acknowledged(start):
    node, (cut, packed, empty) = start(), slices("a")[:3]
    cut.PixelData = cut.PixelData[:-100]
    del empty.PixelData
    assert send(node.port, [cut, empty]) == [0xC000] * 2
    compressed(packed, uid.JPEGLSLossless).save_as(
        encoded := io.BytesIO(), enforce_file_format=True
    )
    assert node.node.intake.take(encoded.getvalue()[:-40], Sender()).fate is Fate.DAMAGED
    assert held_files(node) == [] and list(node.store.path.glob("node/scratch/*")) == []


def test_parallel_copies_of_one_image_leave_one_whole_file(start):
    node, study, together = start(), slices("a")[:8], threading.Barrier(4)

    def copy(_):
        together.wait()
        return send(node.port, deepcopy(study))

    with ThreadPoolExecutor(4) as senders:
        assert list(senders.map(copy, range(4))) == [[0] * 8] * 4
    stored = {each.SOPInstanceUID: each.PixelData for each in map(dcmread, held_files(node))}
    assert stored == {each.SOPInstanceUID: each.PixelData for each in study}
    assert len(held_files(node)) == 8 and list(node.store.path.glob("node/scratch/*")) == []


def test_shared_uids_overwrite_nothing_and_mix_no_patients(start, archive):
    node, first = start(), volume("a")
    second = volume("a", chest("a", nodule=False), PatientID="OTHER")
    third = volume("a", chest("a", seed=1, shift_mm=3), SeriesInstanceUID="2.25.3")
    send(node.port, first + second + third)
    node.settle()
    assert len(held_files(node)) == 3
    latest = {each.PatientID: said(each) for each in archive.reports()}
    assert "N1" in latest["P-a"] and "No finding was flagged" in latest["OTHER"]


def test_an_image_with_other_pixels_replaces_the_first_which_is_kept(start, archive):
    node = start()
    send(node.port, volume("a", chest("a", nodule=False)))
    archive.report()
    send(node.port, volume("a"))
    assert "N1" in said(archive.report(version=2))
    assert len(held_files(node)) == len(list(node.store.path.glob("node/studies/1/aside/*"))) == 1


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_received_text_never_becomes_a_path(start, archive, tmp_path):
    node, hostile = start(), "../../../../strayed"
    names = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "PatientID")
    assert send(node.port, volume("a", **dict.fromkeys(names, hostile))) == [0]
    assert archive.report().StudyInstanceUID == hostile
    node.stop()
    assert list(tmp_path.parent.rglob("*strayed*")) == []


def test_nothing_flagged_is_not_said_of_a_study_with_a_finding_or_a_fault_elsewhere(start, archive):
    def study(name, further):
        shared = {"PatientID": name, "StudyInstanceUID": dicom_files.make_uid(name)}
        shared["FrameOfReferenceUID"] = dicom_files.make_uid(name, "frame")
        clear = volume(name, chest(name, nodule=False), SeriesNumber=1)
        return dicom_files.tagged([*clear, *further], **shared)

    node = start(patience_seconds=1.0)
    broken = slices("b2")[:6]
    studies = {
        "flagged only in": study("a", volume("a2", ImageType=["DERIVED", "SECONDARY", "AXIAL"])),
        "further series was not examined": study("b", broken[:2] + broken[3:]),
        "which is left out": study("c", volume("c2", chest("c2", seed=3), StudyDate="20000301")),
    }
    for images in studies.values():
        send(node.port, images)
    assert "nothing flagged" not in node.settle().tally.outcomes
    for words, images in studies.items():
        (report,) = [r for r in archive.reports() if r.PatientID == images[0].PatientID]
        assert words in said(report) and "No finding was flagged." not in said(report)
    pages = {each.ImageComments.splitlines()[0] for each in archive.received if "Rows" in each}
    assert (
        "Nothing flagged" not in pages and "Nothing flagged in this series, but see below" in pages
    )


def test_a_series_without_lungs_does_not_stand_for_a_study_that_has_them(start, archive):
    node, belly = start(patience_seconds=1.0), volume("belly", chest("belly", lungs=False))
    cut = dicom_files.tagged(slices("a")[:-25], SliceThickness=10)
    shared = {"PatientID": "ANN-1", "StudyInstanceUID": cut[0].StudyInstanceUID}
    dicom_files.tagged(
        belly[0].SharedFunctionalGroupsSequence[0].PixelMeasuresSequence, SliceThickness=1
    )
    send(node.port, dicom_files.tagged(belly + cut, **shared))
    assert evidence(archive.report()) == {each.SOPInstanceUID for each in cut}
    assert "Not examined" not in said(archive.report())


def test_a_series_of_a_deleted_study_does_not_replace_its_findings(start, archive):
    node = start(limits={"keep_days": 1e-9}, guidelines=[{"name": "lung-rads"}])
    send(node.port, first := volume("a"))
    archive.report()
    wait_for(lambda: node.store.queue.value("SELECT deleted_at FROM studies"))
    clear = volume("a2", chest("a2", nodule=False), PatientID="P-a")
    send(node.port, dicom_files.tagged(clear, StudyInstanceUID=first[0].StudyInstanceUID))
    wait_for(lambda: len(archive.reports()) == 2)
    later = archive.reports()[1]
    assert "still stand" in said(later) and "replaces" not in said(later)
    assert "No finding was flagged." not in said(later)
    assert "PredecessorDocumentsSequence" not in later and "incomplete" in said(later).lower()
