"""The recipe fields of the learned proposer and of the whole schedule."""

from ctsieve.recipe.fields import Fields


class TierOneFields(Fields):
    """How candidates are proposed."""

    inject_lesions: bool = True
    validation_share: float = 0.1
    cross_fit: bool = False
    adaptive_views: bool = False
    fuse_tier_one: bool = False
    zoom_above_mm: float | None = None
