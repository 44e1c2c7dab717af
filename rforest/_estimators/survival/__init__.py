"""The random survival forest, its target and its curves."""
