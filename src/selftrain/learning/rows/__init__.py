"""A user's rows made ready for fitting: encoded, merged, grouped and sampled."""
