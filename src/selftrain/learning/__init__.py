"""The learning half: a user's rows in, a predictor and its error out."""
