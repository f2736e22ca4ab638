"""scikit-learn classifiers made of many trees or learners."""
