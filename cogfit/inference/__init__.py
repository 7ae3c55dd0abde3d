"""The result of a fit, and the fitting methods."""
