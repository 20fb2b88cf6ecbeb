import doctest
import inspect
import re
from functools import reduce

import numpy as np
import pytest
from matplotlib import pyplot

import selftrain as st

METHODS = [
    f"Covariance.{name}"
    for name in ("spiked", "diagonal", "power_law", "ar1", "dense", "from_data")
]
METHODS += ["Covariance.sample", "Covariance.multiply", "Covariance.squared_norm"]
METHODS += ["Problem.spiked", "Problem.risk", "Rows.labelled"]


@pytest.mark.parametrize("name", [*st.__all__, *METHODS])
def test_a_docstring_lists_the_parameters_and_its_examples_run(name, scratch_folder):
    value = reduce(getattr, name.split("."), st)
    text = inspect.getdoc(value)
    if inspect.isroutine(value):
        section = re.search(r"Parameters\n-+\n(.*)\nReturns\n", text, re.DOTALL)[1]
        listed = re.findall(r"\w+", " ".join(re.findall(r"^\S.*", section, re.MULTILINE)))
        assert set(listed) == set(inspect.signature(value).parameters) - {"self"}
    else:
        assert re.search(r"^(Parameters|Attributes)\n-+$", text, re.MULTILINE)
    example = doctest.DocTestParser().get_doctest(text, {"st": st, "np": np}, name, None, None)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0
    pyplot.close("all")
