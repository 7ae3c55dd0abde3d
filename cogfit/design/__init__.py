"""Choosing trials: the policy protocol, `Experiment`, and the design methods."""
