"""Plots and HTML, from DataTrees and DataFrames alone."""
