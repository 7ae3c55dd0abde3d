"""Networks, PPO and the training loop."""
