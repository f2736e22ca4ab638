"""Growing the trees of a random forest on binned, merged rows (Gini, bootstrap, full depth)."""
