"""Files with a few bytes changed at random."""

import numpy as np

from ctsieve import InputError, read_scan


def read_despite_damage(file, path, places, *, count, letters=range(256)):
    """Spoil one byte of `file` at `places`, `count` times, and give each scan that is read.

    The file stays spoiled while its scan is looked at. Any failure but a refusal is raised.
    """
    whole, rng = np.frombuffer(file.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(count):
        spoiled = whole.copy()
        spoiled[rng.choice(places)] = rng.choice(letters)
        file.write_bytes(spoiled.tobytes())
        try:
            scan = read_scan(path)
        except InputError as error:
            assert str(path) in str(error)
        else:
            yield scan
