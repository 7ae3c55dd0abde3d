"""A trial likelihood learned from a simulator."""
