"""What the groups of a recipe's fields and the parts of a card share."""

from pydantic import BaseModel, ConfigDict


class Fields(BaseModel):
    """Immutable settings, among which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
