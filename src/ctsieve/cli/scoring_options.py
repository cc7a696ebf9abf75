"""The options that `evaluate` and `compare` share."""

from pathlib import Path
from typing import Annotated

import typer

Datasets = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[DATASET]...",
        help="Data sets in any layout that `train` takes, in place of --annotations and --scans.",
    ),
]
Annotations = Annotated[
    Path | None,
    typer.Option("--annotations", metavar="FILE", help="The true lesions, or readers' verdicts."),
]
ScanList = Annotated[
    Path | None,
    typer.Option(
        "--scans",
        metavar="FILE",
        help="The scans that count: a bare list of ids, or a table such as scans.csv.",
    ),
]
Excluded = Annotated[
    Path | None,
    typer.Option(
        "--excluded",
        metavar="FILE",
        help="Findings on which a mark counts as nothing. "
        "[default: annotations_excluded.csv beside the annotations]",
    ),
]
HitRadius = Annotated[
    float | None,
    typer.Option(
        "--hit-radius",
        metavar="MM",
        help="A hit lies within this distance of the centre. [default: the lesion's radius]",
    ),
]
RuleTask = Annotated[
    str | None,
    typer.Option("--task", metavar="TASK", help="Use this task's hit rule and default diameter."),
]
Split = Annotated[
    str | None,
    typer.Option("--split", metavar="NAME", help="Count only the scans with this `split` value."),
]
MarksFrame = Annotated[
    str,
    typer.Option(
        "--coordinates", metavar="FRAME", help="The frame of the marks, such as lps, ras or voxel."
    ),
]
AnnotationFrame = Annotated[
    str,
    typer.Option(
        "--annotation-coordinates",
        metavar="FRAME",
        help="The frame of the annotations and excluded findings.",
    ),
]
MinAgreement = Annotated[
    int,
    typer.Option(
        "--min-agreement",
        metavar="N",
        min=1,
        help="Exclude lesions that fewer readers marked, as in LNDb's AgrLevel.",
    ),
]
AllowUnlisted = Annotated[
    bool,
    typer.Option(
        "--allow-unlisted-scans",
        help="Drop the rows of scans that are not listed, even where they look like typing errors.",
    ),
]
AllowTraining = Annotated[
    bool,
    typer.Option(
        "--allow-training-scans", help="Score scans that the model was trained on, with a note."
    ),
]
AllowUnmarked = Annotated[
    bool,
    typer.Option(
        "--allow-unmarked-scans",
        help="Count every listed scan that has no mark as searched, however many there are.",
    ),
]
Resamples = Annotated[
    int, typer.Option("--resamples", metavar="N", help="Resamples of patients, for the intervals.")
]
Seed = Annotated[int, typer.Option("--seed", metavar="S", help="Seeds the resampling.")]
Plot = Annotated[
    Path | None,
    typer.Option("--plot", metavar="FILE", help="Draw the FROC into a .png, .svg or .pdf file."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")]
