"""Experiments on real people, over HTTP. This imports nothing, so that `cogfit.live.client` needs no JAX."""
