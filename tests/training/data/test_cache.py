from dataclasses import replace

import pytest

from ctsieve import load_recipe
from ctsieve.training.data.cache import is_stored, store_scan
from ctsieve.training.data.keys import case_key, scan_key
from tests.training.lesion_sets import ball_case

CASE = ball_case(0)


@pytest.mark.parametrize("name", ["scan", "index.json"])
@pytest.mark.parametrize("size", [0, 40, 150])
def test_a_scan_with_a_cut_file_counts_as_not_stored(tmp_path, name, size):
    store_scan(CASE.source, tmp_path, load_recipe(), searched=False)
    assert is_stored(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:size])
    assert not is_stored(tmp_path)


def test_whatever_training_learns_from_changes_a_cases_key(tmp_path):
    changes = [{name: CASE.lesions.take([0])} for name in ("lesions", "excluded", "rejected")]
    changes += [{"candidates": CASE.lesions}, {"patient_id": "other"}, {"fully_annotated": False}]
    changes += [{"source": ball_case(1).source}, {}]
    cases = [*(replace(CASE, **fields) for fields in changes), ball_case(0)]
    assert len({case_key(case, scan_key(case, tmp_path)) for case in cases}) == len(changes)
