"""Explain the mean of a forest's trees, by the columns that its user gave."""
