"""Pictures of the categories of false candidates (Eun et al., figures 3, 6, 9 and 11)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ctsieve.evaluation.plots import colour, marker, new_figure
from ctsieve.store.arrays import load_arrays, save_arrays
from ctsieve.store.keys import content_key
from ctsieve.study.plan import PlannedModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Pictures = NDArray[np.float32]

COLUMNS = 10
PERPLEXITY = 30
LEAST_EMBEDDED, MOST_EMBEDDED = 4, 600  # more points take long and show no more


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of one model's false training candidates. `places` is a t-SNE of the first ones."""

    codes: NDArray[np.float32]
    kinds: NDArray[np.intp]
    patches: Pictures
    reconstructions: Pictures
    places: NDArray[np.float32] | None


def sample_of(fit: PlannedModel) -> Sample | None:
    """None for a model whose experts have no learned categories."""
    if not fit.gallery.is_file():
        return None
    stored = load_arrays(fit.gallery)
    codes = stored["codes"]
    places = _embedded(codes[:MOST_EMBEDDED], fit) if len(codes) >= LEAST_EMBEDDED else None
    return Sample(codes, stored["kinds"], stored["patches"], stored["reconstructions"], places)


def _embedded(codes: NDArray[np.float32], fit: PlannedModel) -> NDArray[np.float32]:
    path = fit.folder / f"tsne-{content_key(codes)}.npz"
    if not path.is_file():
        from sklearn.manifold import TSNE

        # The default start, by principal components, fails where only one code unit is alive.
        tsne = TSNE(perplexity=min(PERPLEXITY, (len(codes) - 1) / 3), init="random", random_state=0)
        save_arrays(path, {"places": tsne.fit_transform(codes)})
    return load_arrays(path)["places"]


def gallery_figure(sample: Sample) -> Figure:
    """A row for each category, from its most typical member to its least."""
    rows = {}
    for kind in np.unique(sample.kinds):
        members = np.flatnonzero(sample.kinds == kind)
        codes = sample.codes[members]
        members = members[np.argsort(np.linalg.norm(codes - codes.mean(axis=0), axis=1))]
        picks = np.unique(np.linspace(0, len(members) - 1, COLUMNS).round().astype(int))
        rows[f"{kind + 1} ({len(members) / len(sample.kinds):.0%})"] = sample.patches[
            members[picks]
        ]
    return _mosaic(rows)


def reconstruction_figure(sample: Sample) -> Figure:
    return _mosaic(
        {"input": sample.patches[:COLUMNS], "output": sample.reconstructions[:COLUMNS]},
    )


def tsne_figure(places: NDArray[np.float32], kinds: NDArray[np.intp]) -> Figure:
    figure = new_figure(6.4, 4.2)
    axes = figure.add_subplot(xticks=[], yticks=[])
    for kind in np.unique(kinds):
        x, y = places[kinds == kind].T
        axes.scatter(x, y, s=12, color=colour(kind), marker=marker(kind), label=str(kind + 1), lw=0)
    figure.legend(title="Category", loc="outside right upper", frameon=False, markerscale=2)
    return figure


def _mosaic(rows: dict[str, Pictures]) -> Figure:
    """Rows of pictures in 0..1, with a white gap between neighbours."""
    height, width = np.add(next(iter(rows.values())).shape[1:], 2)
    canvas = np.ones((len(rows), height, COLUMNS, width))
    for row, pictures in enumerate(rows.values()):
        canvas[row, 1:-1, : len(pictures), 1:-1] = pictures.transpose(1, 0, 2)
    figure = new_figure(6.4, 0.2 + 0.56 * len(rows))
    axes = figure.add_subplot(xticks=[], frame_on=False)
    axes.imshow(canvas.reshape(len(rows) * height, -1), cmap="gray", vmin=0, vmax=1)
    axes.set_yticks((np.arange(len(rows)) + 0.5) * height, list(rows))
    axes.tick_params(length=0)
    return figure
