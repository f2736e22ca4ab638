"""Searching for subsets: the loop, the strategies, and the scorer with its metrics."""
