"""How often the check of the header doubts sound scans, and how often it notices each slip.

    python -m benchmarks.header_doubts SCAN...

Every scan should be a sound, whole one. The slips and the harmless changes are made from it.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ctsieve import read_scan
from ctsieve.anatomy.header_checks import header_conflicts
from tests.anatomy.header_checks.changes import HARMLESS, SLIPS


def main(scans):
    doubted, seconds = defaultdict(list), []
    for scan in scans:
        started = time.process_time()
        header_conflicts(scan)
        seconds.append(time.process_time() - started)
        for name, change in (HARMLESS | {n: slip for n, (slip, _) in SLIPS.items()}).items():
            if header_conflicts(change(scan)):
                doubted[name].append(scan.id)
        doubted[""].append(scan.id)
    count = len(seconds)
    for name in HARMLESS:
        print(f"harmless, {name}: {len(doubted[name])} of {count} doubted", *doubted[name])
    for name in SLIPS:
        missed = [scan_id for scan_id in doubted[""] if scan_id not in doubted[name]]
        print(f"slip, {name}: {count - len(missed)} of {count} noticed; missed:", *missed)
    print(f"CPU time: median {np.median(seconds) * 1000:.0f} ms, most {max(seconds) * 1000:.0f} ms")


if __name__ == "__main__":
    main(replace(read_scan(path), id=path) for path in sys.argv[1:])
