"""Walks from rows to leaves."""
