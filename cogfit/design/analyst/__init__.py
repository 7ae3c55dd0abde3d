"""The Analyst: one network that infers a person and chooses their next trial."""
