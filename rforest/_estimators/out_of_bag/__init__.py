"""What a forest learns about itself from the rows that each tree did not draw."""

from .bags import OutOfBag, UnknownBagsError
from .scoring import Estimates, Scorer, refuse_unscorable, set_attributes

__all__ = [
    "Estimates",
    "OutOfBag",
    "Scorer",
    "UnknownBagsError",
    "refuse_unscorable",
    "set_attributes",
]
