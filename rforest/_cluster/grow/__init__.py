"""Grow trees on all the rows: tops on a sample, and subtrees on the rows below each leaf."""
