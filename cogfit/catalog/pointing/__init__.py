"""Pointing with a mouse or the eyes (Chen et al., 2021; Keurulainen et al., 2023)."""
