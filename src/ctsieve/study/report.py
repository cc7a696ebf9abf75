"""Write a study's files: one offline page, its numbers as CSV, and each arm's marks."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ctsieve.evaluation.summary import without_nan
from ctsieve.io.marks import write_marks
from ctsieve.io.tables import Table, write_table
from ctsieve.store.atomic import atomic_write
from ctsieve.store.records import STUDY
from ctsieve.study import categories, figures
from ctsieve.study.folder import INFO, REPORT, marks_name
from ctsieve.study.results import FoldOutcome, Outcome, Study
from ctsieve.study.tables import Row, tables_of
from ctsieve.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADINGS = {
    "a": "A",
    "b": "B",
    "auc": "ROC AUC",
    "auc_alone": "ROC AUC alone",
    "cpm": "CPM",
    "cpm_difference": "CPM of A minus B",
    "cpm_lower": "95% lower",
    "cpm_upper": "95% upper",
    "lower": "95% lower",
    "upper": "95% upper",
    "found_a": "Found by A",
    "found_b": "Found by B",
    "p_value": "p",
    "fisher_p_value": "Fisher's p",
    "flops_per_view": "FLOPs per view",
    "flops_per_candidate": "FLOPs per candidate",
}


@dataclass(frozen=True)
class StudyFigure:
    caption: str
    png_base64: str


def write_report(study: Study) -> None:
    """study.json comes last, so a folder that has it has all the other files."""
    tables, samples = tables_of(study), list(_samples(study))
    tables["tsne"] = list(_tsne_rows(samples))
    for name, rows in tables.items():
        if rows:
            table = Table.of(list(rows[0]), (list(row.values()) for row in rows))
            write_table(table, study.folder / f"{name}.csv")
    marks = {o.arm.name: marks_name(n, o.arm.name) for n, o in enumerate(study.outcomes, 1)}
    for outcome in study.outcomes:
        write_marks(outcome.marks, study.folder / marks[outcome.arm.name])

    pictures = {
        "froc": _pictures(figures.against_tier_one(study)),
        "training": _pictures(figures.training_against_test(study)),
        "views": _pictures(figures.over_views(study, tables["views"])),
        "settings": _pictures(figures.over_settings(tables["settings"])),
        "groups": _pictures(figures.by_group(study)),
    }
    galleries = [
        (f"{outcome.arm.name}, {fold.fit.training_set.name}", _pictures(_category_figures(sample)))
        for outcome, fold, sample in samples
    ]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(cell=cell, heading=_heading)
    page = environment.get_template("report.html").render(
        study=study,
        matches=study.outcomes[0].test.matches,
        resamples=len(study.outcomes[0].test.resampled),
        tables=tables,
        pictures=pictures,
        galleries=galleries,
        marks=marks,
        version=__version__,
    )
    with atomic_write(study.folder / REPORT) as temporary:
        temporary.write_text(page, encoding="utf-8")
    STUDY.write(study.folder / INFO, _record(study, tables["summary"], marks))


def cell(value: Any) -> str:
    """A table's value as people read it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return f"{value:,}" if type(value) is int else str(value)


def _heading(key: str) -> str:
    return _HEADINGS.get(
        key, key.replace("sub_volume", "sub-volume").replace("_", " ").capitalize()
    )


def _record(study: Study, summary: Sequence[Row], marks: dict[str, str]) -> Row:
    options = study.plan.options
    return without_nan(
        {
            "ctsieve_version": __version__,
            "dataset": study.data_name,
            "folds": study.plan.design.description,
            "false_positives_per": study.unit,
            "seed": options.seed,
            "minutes": options.minutes,
            "crops": len(options.crops),
            "summary": summary,
            "marks": marks,
            "failures": dict(study.failures),
            "notes": study.notes,
            "recipes": {arm.name: arm.recipe.model_dump(mode="json") for arm in study.plan.arms},
        }
    )


Sampled = tuple[Outcome, FoldOutcome, categories.Sample]


def _samples(study: Study) -> Iterator[Sampled]:
    """Each fold fits its own categories, so an arm shows those of the first fold that has any."""
    for outcome in study.outcomes:
        for fold in outcome.folds:
            if sample := categories.sample_of(fold.fit):
                yield outcome, fold, sample
                break


def _tsne_rows(samples: Iterable[Sampled]) -> Iterator[Row]:
    for outcome, fold, sample in samples:
        if sample.places is not None:
            names = {"recipe": outcome.arm.name, "fold": fold.fit.training_set.name}
            for kind, (x, y) in zip(sample.kinds.tolist(), sample.places.tolist(), strict=False):
                yield names | {"category": kind + 1, "x": x, "y": y}


def _category_figures(sample: categories.Sample) -> Iterator[tuple[str, Figure]]:
    caption = "Gallery: each category with its share, from its most typical member to its least."
    yield caption, categories.gallery_figure(sample)
    if len(sample.reconstructions):
        yield "Autoencoder reconstructions.", categories.reconstruction_figure(sample)
    if sample.places is not None:
        caption = f"t-SNE of the codes of {len(sample.places):,} false candidates."
        yield caption, categories.tsne_figure(sample.places, sample.kinds[: len(sample.places)])


def _pictures(captioned: Iterable[tuple[str, Figure]]) -> list[StudyFigure]:
    pictures = []
    for caption, figure in captioned:
        figure.savefig(png := io.BytesIO(), format="png", metadata={"Software": None})
        pictures.append(StudyFigure(caption, base64.b64encode(png.getvalue()).decode()))
    return pictures
