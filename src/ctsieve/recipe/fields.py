"""What all groups of recipe fields share."""

from pydantic import BaseModel, ConfigDict


class Fields(BaseModel):
    """Immutable settings, among which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
