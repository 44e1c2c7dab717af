"""Keys that stand in for the levels of categories while a tree grows."""
