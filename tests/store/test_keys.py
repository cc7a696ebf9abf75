import hashlib

import numpy as np

from ctsieve import Marks
from ctsieve.store.keys import content_key, files_key


def test_keys_of_plain_values_are_those_that_stored_runs_hold():
    expected = hashlib.sha256(b'["a", {"x": 1, "y": null}]').hexdigest()[:20]
    assert content_key("a", {"y": None, "x": 1}) == expected


def test_an_array_goes_by_its_values_and_shape_not_its_order_in_memory():
    values = np.arange(6.0).reshape(2, 3)
    assert content_key(np.asfortranarray(values)) == content_key(values)
    assert len({content_key(each) for each in (values, values + 1, values.reshape(3, 2))}) == 3


def test_every_part_of_marks_counts():
    changes = [{}, {"diameters_mm": 4}, {"probabilities": 0.5}, {"columns": {"a": np.ones(1)}}]
    assert len({content_key(Marks.of("a", [(1, 2, 3)], **change)) for change in changes}) == 4


def test_files_go_by_content_alone(tmp_path):
    for name, text in {"a": "one", "b": "one", "c": "two"}.items():
        (tmp_path / name).write_text(text)
    assert files_key([tmp_path / "a"]) == files_key([tmp_path / "b"]) != files_key([tmp_path / "c"])
