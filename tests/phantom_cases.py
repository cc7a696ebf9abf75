"""Phantoms that several tests share. Treat them as read-only."""

from functools import cache

from ctsieve.phantoms import make_phantom

TASKS = ("lung-nodule", "lymph-node", "bone-lesion", "colon-polyp")

phantom = cache(make_phantom)
