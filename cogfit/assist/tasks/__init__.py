"""The built-in tasks, which also serve as templates."""
