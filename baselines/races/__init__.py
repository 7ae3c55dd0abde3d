"""cogfit and each peer on the same problem, as `python -m baselines` runs them."""
