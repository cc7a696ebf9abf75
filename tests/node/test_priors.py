"""Which earlier exams are found, fetched and compared, and what is said when none is."""

from dataclasses import replace

import pytest
from pydicom import uid

from ctsieve.node.status import retry
from tests.node.studies import chest, compressed, exam, said, send, volume


def with_archive(start, archive, retrieve="move", **settings):
    return start(archive={"address": archive.address, "retrieve": retrieve}, **settings)


@pytest.mark.parametrize("way", ["move", "get", "late move"])
def test_a_compressed_prior_is_fetched_and_compared_and_starts_no_job(way, start, archive):
    prior, current = exam("prior", "20210301"), exam("now", "20220301")
    archive.images = [compressed(prior[0], uid.JPEG2000Lossless), *current]
    archive.moves_late = way == "late move"
    node = with_archive(start, archive, way.split()[-1])
    send(node.port, current)
    words = said(archive.report(current))
    assert "Compared with the exam of 2021-03-01" in words and "stable since 2021-03-01" in words
    assert node.settle().tally.studies == {"done": 1, "held": 1}
    assert len(archive.reports()) == 1
    send(node.port, prior, title="PACS")  # now someone does ask for its results
    assert "No prior" in said(archive.report(prior))


def test_only_this_persons_recent_chests_are_used_and_only_so_many(start, archive):
    used = exam("used", "20210101", IssuerOfPatientID="A")
    no_lungs = exam("belly", "20210601", lungs=False)
    archive.images = [
        *used,
        *no_lungs,
        *exam("too many", "20200101"),
        *exam("later", "20230101"),
        *exam("head", "20210701", StudyDescription="CT HEAD"),
        *exam("similar id", "20210801", "ANN-10"),
        *exam("other issuer", "20210901", IssuerOfPatientID="B"),
        *exam("other birth", "20211001", PatientBirthDate="19600101"),
    ]
    node = with_archive(start, archive, priors={"count": 1})
    send(node.port, exam("now", "20220301", IssuerOfPatientID="A"))
    words = said(archive.report())
    assert "Compared with the exam of 2021-01-01" in words
    assert "another issuer" in words and "another birth date" in words
    assert archive.retrieved == [no_lungs[0].SeriesInstanceUID, used[0].SeriesInstanceUID]
    send(node.port, late := exam("years on", "20290301"))
    assert "No prior: neither the archive" in said(archive.report(late))


def test_a_held_study_is_a_prior_unless_it_is_another_persons_or_nobodys(start, archive):
    node = start()
    send(node.port, exam("first", "20200301") + exam("unknown", "20200301", "ANONYMOUS"))
    node.settle()
    same, unknown = exam("same", "20210301"), exam("next", "20210301", "ANONYMOUS")
    other = exam("other", "20210301", PatientBirthDate="19600101")
    send(node.port, same + unknown + other)
    assert "stable since 2020-03-01" in said(archive.report(same))
    assert "not sought" in said(archive.report(unknown))
    assert "another birth date" in said(archive.report(other))
    assert "Compared" not in said(archive.report(other)) + said(archive.report(unknown))


def test_the_same_images_under_an_earlier_date_are_no_prior(start, archive):
    node = start()
    send(
        node.port,
        volume("copy", replace(chest("now"), id="copy"), PatientID="ANN-1", StudyDate="20200301"),
    )
    node.settle()
    send(node.port, current := volume("now", PatientID="ANN-1", StudyDate="20210301"))
    assert "this very acquisition" in said(archive.report(current))


def test_a_prior_that_cannot_be_fetched_is_not_no_prior_and_can_be_retried(
    start, archive, archives
):
    source, current = archives(), exam("now", "20220301", nodule=False)
    source.images = exam("prior", "20210301")
    source.stop()
    rules = [{"name": "lung-rads"}]
    node = with_archive(start, source, "get", priors={"seconds": 0.5}, guidelines=rules)
    send(node.port, current)
    words = said(archive.report())
    assert "could not be fetched" in words and "No prior" not in words
    assert "Lung-RADS 2022: 0" in words
    assert [entry.study for entry in node.settle().incomplete] == [1]
    node.stop()
    source.start()
    node = with_archive(start, source, "get", guidelines=rules)
    assert retry(node.store.queue) == (0, 1)
    words = said(archive.report(version=2))
    assert "Compared with" in words and "could not be fetched" not in words and "N1" in words


def test_a_category_is_given_only_to_the_kind_of_study_that_has_a_guideline(start, archive):
    node = start(guidelines=[{"name": "lung-rads", "when": {"StudyDescription": "*screening*"}}])
    screening, trauma = volume("a", StudyDescription="Lung SCREENING"), volume("b")
    send(node.port, screening + trauma)
    assert "Lung-RADS" in said(archive.report(screening))
    assert "Lung-RADS" not in said(archive.report(trauma))
