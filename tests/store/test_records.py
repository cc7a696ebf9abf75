import pytest

from ctsieve import InputError
from ctsieve.store.records import DATASET, RUN, STUDY, Format


@pytest.mark.parametrize("text", ["", "[]", "{", '{"format_version": 1}', "[" * 10**5], ids=len)
def test_a_file_that_is_no_record_reads_as_none(tmp_path, text):
    (tmp_path / "record").write_text(text)
    assert RUN.read(tmp_path / "record") is None


def test_a_record_is_read_by_its_own_format_in_this_version_and_later_ones(tmp_path):
    path, later = tmp_path / "record", Format("run", RUN.version + 1)
    RUN.write(path, {"a": 1})
    assert RUN.read(path)["a"] == later.read(path)["a"] == 1
    assert STUDY.read(path) is None and DATASET.read(path) is None
    later.write(path, {})
    with pytest.raises(InputError, match="Upgrade"):
        RUN.read(path)
