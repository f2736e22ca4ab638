"""Find the few features that keep a security detector working on next year's data."""

__version__ = "0.1.0"
