"""Tasks that are written as Gymnasium environments."""
