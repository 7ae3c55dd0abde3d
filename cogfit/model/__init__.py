"""The contract between a scientist's simulator and every method."""
