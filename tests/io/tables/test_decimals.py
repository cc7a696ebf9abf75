import random
import re
from itertools import product

import numpy as np

from ctsieve.io.tables.decimals import CHUNK_CELLS, short_decimals


def expected(text):
    is_short = re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", text) and sum(map(str.isdigit, text)) <= 15
    return float(text) if is_short else np.nan


def assert_same_bits(texts):
    found = short_decimals(np.array(texts, "S"))
    assert list(map(float.hex, found.tolist())) == [expected(text).hex() for text in texts]


def test_decimals_of_any_length_are_those_of_float_or_are_left_to_it():
    choose, texts = random.Random(0), []
    for _ in range(3 * CHUNK_CELLS + 1):
        digits = "".join(choose.choices("01234567899", k=choose.randint(1, 19)))
        at = choose.randint(0, len(digits))
        texts.append(
            choose.choice(["", "-"]) + digits[:at] + choose.choice(["", "."]) + digits[at:]
        )
    assert_same_bits(texts)


def test_nothing_else_passes_for_a_decimal():
    assert_same_bits(["".join(t) for n in range(5) for t in product("09.-+e ,/:_", repeat=n)])


def test_cells_need_not_follow_each_other_in_memory():
    assert short_decimals(np.array([b"1.5", b"x", b"-2"])[::-2]).tolist() == [-2, 1.5]
