"""Whole jobs: fit, select, compare and update."""
