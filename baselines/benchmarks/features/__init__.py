"""Time and peak memory of each feature, through each interface, on a small input and on one ten times as large."""
