"""Fitting people together, with partial pooling."""
