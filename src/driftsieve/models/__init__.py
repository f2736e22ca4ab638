"""Fitted models as plain arrays. They predict without scikit-learn."""

# Importing a model's module registers its kind, which loading a file relies on.
from driftsieve.models import bayes, composite, linear, novelty, prototypes, stack, trees

__all__ = ["bayes", "composite", "linear", "novelty", "prototypes", "stack", "trees"]
