"""The recipe fields of views, networks and their training."""

from ctsieve.recipe.fields import Fields


class TierTwoFields(Fields):
    """How candidates are scored."""

    layout: str = "2.5d"
    scales_mm: tuple[float, ...] = (30.0, 35.0, 40.0, 45.0)
