"""Whether credible intervals hold the truth, on problems whose posterior is known."""
