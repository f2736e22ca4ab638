"""scikit-learn selectors: a filter, a strategy and a scorer put together."""
