"""Lung-RADS 2022, Fleischner 2017, BTS 2015 and the Brock model, as far as they are confirmed."""

from ctsieve.core.errors import InputError
from ctsieve.patients.guidelines.bts import BTS
from ctsieve.patients.guidelines.fleischner import FLEISCHNER
from ctsieve.patients.guidelines.lung_rads import LUNG_RADS
from ctsieve.patients.guidelines.terms import Guideline

GUIDELINES = {"lung-rads": LUNG_RADS, "fleischner": FLEISCHNER, "bts": BTS}


def guideline_named(name: str) -> Guideline:
    if name not in GUIDELINES:
        raise InputError(f"{name}: no such guideline. Give one of: {', '.join(GUIDELINES)}.")
    return GUIDELINES[name]
