"""A user's MDP or POMDP becomes a model of a rational person."""
