"""The names under which the search and the classifiers import these."""

from driftsieve.data.arrays import to_dataset as fork_safe_dataset
from driftsieve.data.arrays import to_matrix as fork_safe_matrix

__all__ = ["fork_safe_dataset", "fork_safe_matrix"]
