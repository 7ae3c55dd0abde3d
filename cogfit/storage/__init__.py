"""Versioned, atomic files."""
