"""Each module measures some of the figures in docs/figures.md: `python -m baselines.benchmarks.NAME`."""
