"""The deployable detector and its file."""
