"""Sequential neural likelihood: rounds of simulations that close in on one data set's posterior."""
