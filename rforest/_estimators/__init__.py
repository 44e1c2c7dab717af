"""The public classes, their parameters and their out-of-bag results."""
