"""The stored state of a model, and its migrations."""
