"""A fitted tree's packed nodes, and passes over its shape."""
