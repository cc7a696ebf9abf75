"""The `ctsieve` program, and `python -m ctsieve`."""

import gc
import os
import sys

SCAN_COMMANDS = ("candidates", "demo", "detect", "score")
READING_COMMANDS = ("check", "export", "report", "review")


def run() -> None:
    """The command line, in a process that is its own from start to end."""
    words = sys.argv[1:]
    is_local = not any(word.startswith(("--help", "--scheduler")) for word in words)
    if len(words) > 1 and words[0] in SCAN_COMMANDS + READING_COMMANDS and is_local:
        from ctsieve.workers import isolation

        os.environ.update(isolation.ONE_BLAS_THREAD)
        if words[0] in SCAN_COMMANDS:
            isolation.start_early("ctsieve.batch.examine")  # its imports take longest
            gc.set_threshold(250_000)  # imports and headers make many objects, and little garbage
    from ctsieve.cli.main import main

    try:
        main()
    finally:
        gc.freeze()  # or Python would search every module for garbage on its way out


if __name__ == "__main__":
    run()
