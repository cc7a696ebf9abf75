"""Run the speed benchmarks and print one Markdown table: `python -m benchmarks [TOPIC...]`.

`python -m benchmarks commands` times every command instead, and has a --help of its own.
"""

import argparse
import pkgutil
import sys
import tempfile
import traceback
from dataclasses import astuple
from importlib import import_module
from pathlib import Path

from benchmarks import speed
from benchmarks.speed.row import Row
from benchmarks.tables import line


def topics() -> list[str]:
    """The modules that define `run(work)`. Their text is searched, as importing some is slow."""
    folder = Path(speed.__file__).parent
    names = [found.name for found in pkgutil.iter_modules([str(folder)]) if not found.ispkg]
    return [name for name in names if "\ndef run(" in (folder / f"{name}.py").read_text("utf-8")]


def main() -> int:
    if sys.argv[1:2] == ["commands"]:
        return import_module("benchmarks.speed.commands.main").main(sys.argv[2:])
    known = topics()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"of: {', '.join(known)}")
    asked = parser.parse_args().topics or known
    if unknown := [topic for topic in asked if topic not in known]:
        parser.error(f"no topic {unknown[0]}. Choose from: {', '.join(known)}.")
    print(line("Topic", "Work", "Measured", "Baseline", "Ratio"), line(*["---"] * 5), sep="\n")
    status = 0
    for topic in asked:
        try:
            with tempfile.TemporaryDirectory(prefix="ctsieve-benchmark-") as work:
                rows = import_module(f"benchmarks.speed.{topic}").run(Path(work))
        except Exception:  # the other topics are still worth their figures
            traceback.print_exc()
            rows, status = [Row("FAILED: see standard error", "")], 1
        for row in rows:
            print(line(topic, *astuple(row)), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
