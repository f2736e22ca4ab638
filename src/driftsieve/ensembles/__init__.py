"""The methods that bring a model of their own: DO-IDS and scenario stacking."""
