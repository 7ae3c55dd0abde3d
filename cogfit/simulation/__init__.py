"""Running many simulations: chunks, worker processes and failures."""
