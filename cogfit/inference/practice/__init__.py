"""Simulated people for networks to learn from."""
