"""Fitted models as plain arrays. They predict without scikit-learn."""

# Importing a model's module registers its kind, which loading a file relies on.
from driftsieve.models import adapted, bayes, composite, linear, novelty, prototypes, stack, trees

__all__ = ["adapted", "bayes", "composite", "linear", "novelty", "prototypes", "stack", "trees"]
