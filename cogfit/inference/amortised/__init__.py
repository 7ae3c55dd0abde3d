"""A posterior estimator that is trained once, and then fits any number of people."""
