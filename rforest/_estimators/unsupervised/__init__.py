"""Forests of random trees, which need no target."""
