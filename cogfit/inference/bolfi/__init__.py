"""Bayesian optimisation for likelihood-free inference: the method, its surrogates and their processes."""
