"""A study's whole way between Orthanc, DCMTK and the command: `with_orthanc WAY MODEL FOLDER`."""

import subprocess
import sys
from pathlib import Path

from pydicom import uid

from tests import dicom_files
from tests.node.programs import (
    NODE_PORT,
    ORTHANC_PORT,
    NodeProcess,
    Orthanc,
    ctsieve,
    system_program,
)
from tests.node.studies import SLICES, chest, evidence, said, wait_for

WHO = {"PatientID": "ID-4711", "PatientName": "Müller^Zoë", "PatientBirthDate": "19511224"}


def dcmtk(program, *words):
    subprocess.run(
        [system_program(program), *map(str, words)], check=True, stdout=subprocess.DEVNULL
    )


def main(way, model, folder):
    prior = dicom_files.slices(chest("prior", shift_mm=9), StudyDate="20210301", **WHO)
    prior = [dicom_files.compress(image, uid.JPEGLSLossless) for image in prior]
    current = list(dicom_files.slices(chest("now"), StudyDate="20220301", **WHO))
    dicom_files.save(prior, folder / "ct/prior")
    dicom_files.save(current, folder / "ct/now")
    address = Orthanc.web_address if way == "web" else Orthanc.address
    (folder / "node.toml").write_text(
        "patience_seconds = 600\n"
        f"[archive]\naddress = '{address}'\nretrieve = '{'get' if way == 'get' else 'move'}'\n"
        f"[[destinations]]\naddress = '{address}'\nformats = ['sr', 'seg', 'sc']\n"
        "[limits]\nfree_gib = 0\n"
    )
    flags = "--config", folder / "node.toml", "--model", model, "--quiet-seconds", 1, "--workers", 1
    with Orthanc(folder / "orthanc") as orthanc, NodeProcess(folder / "store", *flags) as node:
        to_orthanc = "-aet", "VIEWER", "-aec", "ORTHANC", "127.0.0.1", ORTHANC_PORT
        to_node = "-aec", "CTSIEVE", "127.0.0.1", NODE_PORT
        dcmtk("storescu", "-xt", "+sd", "+r", *to_orthanc, folder / "ct")
        dcmtk("echoscu", *to_node)
        if way == "move":
            keys = "QueryRetrieveLevel=STUDY", f"StudyInstanceUID={current[0].StudyInstanceUID}"
            dcmtk("movescu", "-S", "-aem", "CTSIEVE", "-k", keys[0], "-k", keys[1], *to_orthanc)
        else:
            dcmtk("storescu", "+sd", *to_node, folder / "ct/now")
        (report,) = wait_for(lambda: orthanc.results("SR"))
        assert "stable since 2021-03-01" in said(report), said(report)
        assert len(evidence(report)) == SLICES and report.PatientName == WHO["PatientName"]
        assert sorted(each.Modality for each in orthanc.results()) == ["OT", "OT", "SEG", "SR"]
        assert [len(orthanc.ask(path)) for path in ("/patients", "/studies")] == [1, 2]
        report.save_as(folder / "report.dcm")
        dcmtk("dsrdump", folder / "report.dcm")
        # A router that forwards everything sends the results back.
        series = orthanc.ask("/tools/find", {"Level": "Series", "Query": {"StudyDate": "20220301"}})
        orthanc.ask("/modalities/ctsieve/store", series)
        status = node.status()
        assert status["running"] and status["tally"]["studies"] == {"done": 1, "held": 1}
        assert node.stop() == 0
    shown = ctsieve("node", "status", node.store).stdout
    assert "not running" in shown and f"Objects for {address}: 4 sent" in shown
    texts = node.log.read_text() + shown
    assert "Study 1: done" in texts and "Traceback" not in texts
    assert not [
        word
        for word in ("4711", "ller", "1951")
        if word in texts.replace(report.StudyInstanceUID, "")
    ]


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
