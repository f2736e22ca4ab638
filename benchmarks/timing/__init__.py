"""How a row is defined, measured and reported."""
