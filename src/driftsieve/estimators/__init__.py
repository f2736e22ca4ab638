"""The methods as scikit-learn estimators. Commands do without: its import outlasts a small fit."""
