"""Races against the toolkit that a user would pick for each job. Each rival has an environment of its own."""
