"""One probability from two scores: the model's own, and the one that a candidate came with."""

from __future__ import annotations

import numpy as np
from pydantic import Field, NonNegativeFloat
from scipy.special import expit, logit

from ctsieve.core.scan import Floats
from ctsieve.model.incoming import log_odds
from ctsieve.recipe.fields import Fields

USUAL_SHARE = 0.2  # the model's, until data show better: more harms a good detector too often
LEAST_LOGIT, PLAUSIBLE_LOGIT = -10.0, -3.0  # of the model
STRAIGHT_LOGITS = 3.0  # of a detector; they differ most in how far beyond this they go
# The vote on the default threshold. A low score costs so little that a clear lesion still passes.
VOTE_WEIGHT, VOTE_LEAST, VOTE_TOLL, VOTE_SHARPNESS = 3.0, -1.5, 0.75, 5.0
THRESHOLD_LIMITS = (1e-3, 0.99)


class FittedFusion(Fields):
    """A logistic curve over both scores, as `train` fitted it to one detector's candidates.

    `incoming_weight` is negative for a detector whose lowest scores proved the most suspicious.
    """

    model_weight: NonNegativeFloat
    incoming_weight: float
    intercept: float

    def probability(self, own: Floats, incoming_logits: Floats) -> Floats:
        """A mark without an incoming score keeps `own`, as do all if those have no weight."""
        evidence = terms(own, np.nan_to_num(incoming_logits))
        logits = evidence @ (self.model_weight, self.incoming_weight) + self.intercept
        return np.where(np.isnan(incoming_logits) | (self.incoming_weight == 0), own, expit(logits))


class VotingFusion(Fields):
    """The rule for a detector of which little is known.

    Both scores vote on the side of `threshold`, and on each side the order is mostly the
    detector's. One sum cannot do both jobs: a weight that keeps a timid detector's order would let
    a bold one flag whatever it likes.
    """

    threshold: float = Field(ge=0, le=1)

    def probability(self, own: Floats, incoming_logits: Floats) -> Floats:
        """A mark without an incoming score keeps `own`."""
        missing, logits = np.isnan(incoming_logits), np.nan_to_num(incoming_logits)
        middle = logit(np.clip(self.threshold, *THRESHOLD_LIMITS))
        theirs = np.maximum(VOTE_WEIGHT * np.arcsinh(logits), VOTE_LEAST) - VOTE_TOLL
        vote = np.logaddexp(log_odds(own), LEAST_LOGIT) - middle + theirs
        order = terms(own, logits) @ (USUAL_SHARE, 1 - USUAL_SHARE)
        # The offsets spread both sides over the usual range of probabilities.
        distance = np.logaddexp(0, np.sign(vote) * (order - 1) + 2)
        return np.where(missing, own, expit(middle + np.tanh(VOTE_SHARPNESS * vote) * distance))


Fusion = FittedFusion | VotingFusion


def terms(own: Floats, incoming_logits: Floats) -> Floats:
    """(N, 2) evidence from the model's probabilities and from the detector's log odds.

    The model's veto is bounded, and among plausible marks its differences count half.
    """
    logits = np.logaddexp(log_odds(own), LEAST_LOGIT)
    ours = logits - np.logaddexp(0, logits - PLAUSIBLE_LOGIT) / 2
    return np.column_stack([ours, STRAIGHT_LOGITS * np.arcsinh(incoming_logits / STRAIGHT_LOGITS)])
