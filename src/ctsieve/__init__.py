"""Find lesions in CT scans. Every position is in LPS millimetres."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.version import __version__

# ONNX Runtime would upload usage data. Only this, set before its import, stops all of it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from ctsieve.assessment.evaluate import compare, evaluate
    from ctsieve.batch.engine import Engine
    from ctsieve.batch.run import open_run
    from ctsieve.core.dataset import Case, Dataset
    from ctsieve.core.findings import Findings
    from ctsieve.core.marks import Marks
    from ctsieve.core.scan import Scan
    from ctsieve.datasets.layouts import read_dataset
    from ctsieve.evaluation import roc_auc
    from ctsieve.exports.finding import Finding
    from ctsieve.io.marks import read_marks, write_marks
    from ctsieve.io.scans import find_scans, read_scan
    from ctsieve.model.detector import Model, load_model
    from ctsieve.patient_reports.report import report
    from ctsieve.recipe import Recipe, load_recipe
    from ctsieve.study import run_study
    from ctsieve.training.train import train

# Exports load on first use, so that start-up stays short and torch stays optional.
_HOMES = {
    "Case": "core.dataset",
    "Dataset": "core.dataset",
    "Engine": "batch.engine",
    "Finding": "exports.finding",
    "Findings": "core.findings",
    "Marks": "core.marks",
    "Model": "model.detector",
    "Recipe": "recipe",
    "Scan": "core.scan",
    "compare": "assessment.evaluate",
    "evaluate": "assessment.evaluate",
    "find_scans": "io.scans",
    "load_model": "model.detector",
    "load_recipe": "recipe",
    "open_run": "batch.run",
    "read_dataset": "datasets.layouts",
    "read_marks": "io.marks",
    "read_scan": "io.scans",
    "report": "patient_reports.report",
    "roc_auc": "evaluation",
    "run_study": "study",
    "train": "training.train",
    "write_marks": "io.marks",
}

__all__ = [
    "Case",
    "CtsieveError",
    "Dataset",
    "Engine",
    "Finding",
    "Findings",
    "InputError",
    "Marks",
    "Model",
    "Recipe",
    "Scan",
    "__version__",
    "compare",
    "evaluate",
    "find_scans",
    "load_model",
    "load_recipe",
    "open_run",
    "read_dataset",
    "read_marks",
    "read_scan",
    "report",
    "roc_auc",
    "run_study",
    "train",
    "write_marks",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctsieve' has no attribute {name!r}")
    return getattr(import_module(f"ctsieve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
