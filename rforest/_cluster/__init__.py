"""Fitting on data that no one machine holds."""
