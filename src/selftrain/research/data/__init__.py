"""Self-training on real rows: the data set, its theory and its resampling."""
