"""Vector lanes, floats, sorting, random numbers and the processor."""
