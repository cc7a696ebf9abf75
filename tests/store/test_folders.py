import pytest

from ctsieve import InputError
from ctsieve.store.folders import OwnedFolder, training_folder
from ctsieve.store.records import RUN


@pytest.fixture
def folder(tmp_path):
    return OwnedFolder(tmp_path, RUN, "run", "work/claim.json", "work/lock")


def test_only_claimed_files_are_replaced_or_removed(folder, tmp_path):
    folder.claim(["ours.csv"], key="k")
    for name in ("ours.csv", "theirs.csv"):
        (tmp_path / name).touch()
    folder.refuse_foreign(["ours.csv", "absent.csv"])
    with pytest.raises(InputError, match=r"theirs\.csv exists"):
        folder.refuse_foreign(["ours.csv", "theirs.csv"])
    folder.remove("ours.csv")
    folder.remove("theirs.csv")
    assert [path.name for path in tmp_path.glob("*.csv")] == ["theirs.csv"]
    assert folder.files() == set() and folder.recorded()["key"] == "k"


def test_a_second_writer_can_be_refused_until_the_first_has_ended(folder):
    with folder.held(), pytest.raises(InputError, match="another run"), folder.held(wait=False):
        pass
    with folder.held(wait=False):
        pass


def test_what_a_killed_writer_left_is_swept(folder, tmp_path):
    (deep := tmp_path / "work/results").mkdir(parents=True)
    for name in (".partial-12.npz", "whole.npz"):
        (deep / name).touch()
    with folder.held():
        assert [path.name for path in deep.iterdir()] == ["whole.npz"]


def test_a_training_folder_outlasts_a_failure_and_goes_after_a_success(tmp_path):
    work = tmp_path / "work"
    with pytest.raises(KeyboardInterrupt), training_folder(work, keep=False):
        (work / "checkpoint").touch()
        raise KeyboardInterrupt
    with training_folder(work, keep=False):
        assert (work / "checkpoint").exists()
    assert not work.exists()


def test_a_training_folder_with_other_files_is_refused_or_left_alone(tmp_path):
    (tmp_path / ".partial-of-another-writer").touch()
    with pytest.raises(InputError, match="other files"), training_folder(tmp_path, keep=False):
        pass
    with training_folder(tmp_path, keep=True):
        pass
    assert (tmp_path / ".partial-of-another-writer").exists()
