"""Boosting: stages of small forests, each fitted to the gradients that those before it leave."""
