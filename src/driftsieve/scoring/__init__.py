"""How good a batch of candidate subsets is."""
