"""What either kind of predictor says of new rows."""

from typing import NamedTuple

from selftrain.checks import BoolArray, FloatArray


class Belief(NamedTuple):
    """The first four have shape (rows, the predictor's targets), and the rest (rows,)."""

    mean: FloatArray
    variance: FloatArray
    of_guesses: FloatArray  # the part of that which guessed cells cause
    of_covariates: FloatArray  # what unknown covariates add to the variance
    novelty: FloatArray
    is_strange: BoolArray  # An extreme value, an unseen category or mostly gaps make a row so.
    has_new_level: BoolArray  # of a covariate
