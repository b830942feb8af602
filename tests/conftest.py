import warnings

import numpy as np
import pytest

import symlik as sl


@pytest.fixture
def rng():
    return np.random.default_rng(20270104)


@pytest.fixture
def quiet():
    """For tests in which estimates may end at a boundary."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sl.BoundaryWarning)
        yield
