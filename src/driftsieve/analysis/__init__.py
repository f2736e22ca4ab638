"""Evaluation and drift, as dataclasses."""
