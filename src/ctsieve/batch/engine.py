"""The engine: workers that stay alive, with the model loaded, and examine scans on request.

`detect`, `score`, `candidates` and `report` are its clients. Each command opens one for itself,
and a service holds one for as long as it runs.
"""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ctsieve.batch.options import Command, Provenance, RunOptions, RunSetup, ScanJob
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.version import __version__
from ctsieve.workers.attempts import WorkerLost
from ctsieve.workers.executor import by_name, open_workers

if TYPE_CHECKING:
    from ctsieve.core.dataset import ScanSource
    from ctsieve.core.findings import Findings

# By name, so that only the workers import the model's code.
prepare = by_name("ctsieve.batch.examine:prepare")
examine = by_name("ctsieve.batch.examine:examine")


class Engine:
    """Worker processes that keep a model loaded. Any number of threads may use one engine.

    `model` is a model's folder, or None for the bundled one. Without `workers`, their number suits
    the machine. With the address or file of a Dask `scheduler`, its cluster does the work. A worker
    that dies or hangs is replaced, and its scan is tried once more. Close the engine after use, or
    use it in a `with` block.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        workers: int | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.model = None if model is None else Path(model).absolute()
        self.device = device
        self.workers = open_workers(workers, scheduler)
        self._warming, self._is_warm = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers now. A call that still waits for them raises `CtsieveError`."""
        self.workers.close()

    def warm_up(self) -> None:
        """Load the model now and not with the first scan. It raises if the model is unusable."""
        with self._warming:
            if not self._is_warm:
                self.prepare(self.setup("detect", RunOptions()))()
                self._is_warm = True

    def examine(
        self,
        scan: str | os.PathLike[str] | ScanSource,
        *,
        fp_per_scan: float = 1.0,
        all_views: bool = False,
        allow_gaps: bool = False,
        assume_hu: bool = False,
        trust_header: bool = False,
    ) -> Findings:
        """The findings of `Model.detect` for a path, or for a source that `find_scans` gave.

        Read their `limits` before calling a scan clear. A scan that fails raises `CtsieveError`.
        The keywords are those of `Model.detect` and `read_scan`.
        """
        from ctsieve.batch.results import Failure
        from ctsieve.io.scans import source_of

        options = RunOptions(
            fp_per_scan=fp_per_scan,
            all_views=all_views,
            allow_gaps=allow_gaps,
            assume_hu=assume_hu,
            trust_header=trust_header,
        )
        setup, source = self.setup("detect", options), source_of(scan)
        job = ScanJob(setup, None, replace(source, path=source.path.absolute()))
        self.warm_up()
        try:
            answer = self.workers.start(examine, job, source.id)()
        except WorkerLost as error:
            raise CtsieveError(f"{source.path}: {error}") from error
        if isinstance(answer, Failure):
            raise CtsieveError(answer.message)
        return answer.result.findings

    def setup(self, command: Command, options: RunOptions) -> RunSetup:
        """One request. Where `options` name no model or device, the engine's own are used."""
        if not (math.isfinite(options.fp_per_scan) and options.fp_per_scan > 0):
            raise InputError(f"--fp-per-scan is {options.fp_per_scan:g}. Give a number above 0.")
        options = replace(
            options,
            model=self.model if options.model is None else Path(options.model).absolute(),
            device=self.device if options.device == "auto" else options.device,
            fp_per_scan=float(options.fp_per_scan),
        )
        return RunSetup(command, options)

    def prepare(self, setup: RunSetup) -> Callable[[], Provenance]:
        """Have a worker load what `setup` needs. What comes back waits, and says what that is."""
        started = self.workers.start(prepare, setup, "loading the model")

        def prepared() -> Provenance:
            provenance, uses_gpu = started()
            if provenance["version"] != __version__:
                raise InputError(
                    f"the workers have ctsieve {provenance['version']}, and this is {__version__}. "
                    "Install the same version everywhere."
                )
            if uses_gpu:
                self.workers.share_device()
            return provenance

        return prepared
