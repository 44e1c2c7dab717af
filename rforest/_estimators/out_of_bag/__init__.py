"""What a forest learns about itself from the rows that each tree did not draw."""

from .bags import OutOfBag
from .scoring import Scorer, refuse_unscorable, set_attributes

__all__ = ["OutOfBag", "Scorer", "refuse_unscorable", "set_attributes"]
