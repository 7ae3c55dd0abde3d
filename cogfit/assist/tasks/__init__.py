"""The built-in tasks. Each uses only public names, so it is also a template."""
