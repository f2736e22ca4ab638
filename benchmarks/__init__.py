"""Speeds beside the fastest peers, and studies of detection. Run `python -m benchmarks --list`."""
