"""scikit-learn adapters over `selftrain.core`."""
