"""A forest as two values: a `ForestSpec` says how it grows, and a `FittedForest` is the result."""
