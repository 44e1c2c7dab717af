"""Frames, arrays and labels in; one checked table and one schema out."""
