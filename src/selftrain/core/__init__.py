"""Data in, numbers out. Nothing here knows the true coefficients."""
