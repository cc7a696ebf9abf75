"""How often the header checks fail sound scans, and how often they notice each slip.

Every scan should be a sound, whole one. The slips and the harmless changes are made from it.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ctsieve import read_scan
from ctsieve.anatomy.header_checks import header_conflicts
from tests.anatomy.header_checks.changes import HARMLESS, SLIPS


def report(scans):
    failed, seconds = defaultdict(list), []
    for scan in scans:
        started = time.process_time()
        header_conflicts(scan)
        seconds.append(time.process_time() - started)
        for name, change in (HARMLESS | {n: slip for n, (slip, _) in SLIPS.items()}).items():
            if header_conflicts(change(scan)):
                failed[name].append(scan.id)
        failed[""].append(scan.id)
    count = len(seconds)
    for name in HARMLESS:
        print(f"harmless, {name}: {len(failed[name])} of {count} failed", *failed[name])
    for name in SLIPS:
        missed = [scan_id for scan_id in failed[""] if scan_id not in failed[name]]
        print(f"slip, {name}: {count - len(missed)} of {count} noticed; missed:", *missed)
    print(f"CPU time: median {np.median(seconds) * 1000:.0f} ms, most {max(seconds) * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", metavar="SCAN")
    report(replace(read_scan(path), id=path) for path in parser.parse_args().scans)


if __name__ == "__main__":
    main()
