"""A node's sums, and the gains and bounds of cuts."""
