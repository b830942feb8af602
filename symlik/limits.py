"""Limits on size, set above real use. Past one comes a quick refusal instead of a long wait or no memory left."""

PARAMETERS = 24  # of one family; the Hessian's entries grow with its square
DENSITY_SIZE = 2000  # symbols, numbers and operations in a density, a cdf or a link
DEPTH = 60  # levels of nesting in one of those, or in a curve
CURVE_LENGTH = 5000  # characters
CURVE_SIZE = 600  # names, numbers and operations
CURVE_COEFFICIENTS = 40
EXPONENT = 1000  # of a power of two plain numbers, which SymPy works out exactly
TRUNCATED_TERMS = 50  # masses summed for the normaliser of a truncated count
