"""Limits on size, set above real use. Past one comes a quick refusal instead of a long wait or no memory left."""

PARAMETERS = 24  # of one family; the Hessian's entries grow with its square
DENSITY_SIZE = 2000  # symbols, numbers and operations in a density, a cdf or a link
NUMBER_BITS = 14_000  # of an exact number in one of those; Python prints no longer integer
SUM_TERMS = 100  # of a Sum in a density, which is written out
DEPTH = 60  # levels of nesting in one of those, or in a curve
CURVE_LENGTH = 5000  # characters
CURVE_SIZE = 600  # names, numbers and operations
CURVE_NESTING = 10  # functions, powers and denominators around one coefficient
CURVE_EXPANDED = 5000  # terms of a curve in the form that is differentiated
CURVE_COEFFICIENTS = 40
EXACT_BITS = 20_000  # of a number raised to a power in a curve, which SymPy works out exactly
TRUNCATED_TERMS = 30  # masses summed for the normaliser of a truncated count
COEFFICIENTS = 50_000  # of one model
DENSE_COEFFICIENTS = 5000  # outside its largest factor; memory grows with their number times the total
INFORMATION_ENTRIES = 50_000_000  # that product
