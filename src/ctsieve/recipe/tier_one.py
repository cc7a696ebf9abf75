"""The recipe fields of tier one, and of how the two tiers are trained and joined."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from ctsieve.recipe.fields import Fields

Spacing = Annotated[float, Field(ge=0.5, le=10)]
Share = Annotated[float, Field(ge=0, le=1)]


def stretched(shares: Any, sqrt: Callable[[Any], Any]) -> Any:
    """An array or tensor of shares of the window, as `stretch_dark` shows them: about -1..1.5.

    Ground glass differs little from the lung around it, and both lie at the window's dark end.
    """
    return 3 * sqrt(shares + 0.04) - 1.5


class ProposerFields(Fields):
    """Everything on which tier one depends. Recipes that agree in these can share one."""

    tier_one: Literal["learned", "classical"] = "learned"
    max_candidates: Annotated[int, Field(ge=1, le=10_000)] = 100  # per scan, of a learned tier one
    proposer_spacings_mm: Annotated[tuple[Spacing, ...], Field(min_length=1, max_length=3)] = (
        1.25,  # for lesions up to 32 mm
        3.75,  # for masses
    )
    proposer_window_hu: tuple[float, float] | None = None  # None: the task's window
    proposer_widths: tuple[PositiveInt, PositiveInt] = (16, 32)
    proposer_decoder: bool = True  # without, the coarse maps speak for their fine cells
    stretch_dark: bool = False  # the proposer and the network `volume` see the window's square root
    proposer_steps: PositiveInt = 20_000
    proposer_batch: Annotated[int, Field(ge=2)] = 12
    proposer_rate: PositiveFloat = 0.008

    presume_healthy: bool = False  # unmarked places in partly annotated scans give negatives
    blended_copies: NonNegativeInt = 80  # in all, of the fully annotated scans
    lesions_per_copy: PositiveInt = 110
    mass_share: Share = 0.75  # of the copies, those that also get masses of 30 to 90 mm
    tumour_copies: NonNegativeInt = 0  # further copies of chests, with simulated tumours
    infiltrating_share: Share = 0.0  # of those tumours, the ones that spread along vessels
    thick_slice_share: Share = 0.0  # of the 3D examples, those shown in slices of 3 to 5.5 mm

    validation_share: Annotated[float, Field(ge=0, le=0.5)] = 0.1  # of the patients
    cross_fit: bool = False  # folds give out-of-fold scores, then all patients are fitted
    folds: Annotated[int, Field(ge=2, le=10)] = 2
    fold_effort: Annotated[float, Field(gt=0, le=1)] = 0.16  # each fold's share of the steps


class TierOneFields(ProposerFields):
    """How tier one's output reaches tier two."""

    inject_lesions: bool = True  # true lesions join the candidates, for training only
    zoom_above_mm: PositiveFloat | None = None  # views widen for candidates larger than this
    fuse_tier_one: bool = False  # the calibration takes the proposer's score as a second input
    adaptive_views: bool = False
    outliner_steps: NonNegativeInt = 6_000  # if there are masks to learn from; 0 for none
