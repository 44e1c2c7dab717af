"""Target and random encodings, which stand in for the levels of categories while a tree grows."""
