"""Base classifiers: each fits a model, or scores subsets on a prepared fold."""
