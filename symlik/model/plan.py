"""The records through which compiled code sees a model. Fields are counts, addresses, or byte offsets in a workspace.

A workspace is a run of block rows. It opens with the family kernel's own block: data, predictors, terms.
Coefficients are ordered so that those kept as codes ("slots") come first and the largest factor leads.
"""

from symlik.numerics.kernel import ROW
from symlik.numerics.memory import layout

SPAN = 8 * ROW  # bytes from one row of a block to the next

# What a sweep sums. The sums are the nll, then its gradient, then the curvature as an arrow matrix.
EXACT = 0  # the Hessian
SCORING = 1  # each row's |second derivative| in each predictor alone: never indefinite; Gauss-Newton for a normal mean
GRAM = 2  # J'J for each predictor
GIVEN = 3  # J' W J for terms that the caller supplies
CHAINED = 4  # the same, with a curve's second derivatives
VALUE = 5  # the nll alone
SLOPE = 6  # the nll and its gradient, for a model without slots

# values[i], times table[codes[i]] if there is a table. In a batch, each fit's values lie `fit_stride` further on.
# In a slot, the table holds each level's coefficient instead, or -1 for none.
COLUMN = layout("values stride fit_stride codes table")

# One parameter's predictor: offset + dense rows and slots times their coefficients, or offset + a curve.
# The dense rows are those of `columns`, then those of `matrix`.
PART = layout(
    """
    offset varies constant
    coefficient dense rows columns column_count matrix row_stride column_stride centres anchor transform
    slot_coefficient slots slot_rows slot_columns sparse_starts sparse_indices sparse_values
    curve curve_block curve_columns curve_column_count curve_coefficients curve_size curve_pairs curve_pair_count
    """,
    "low high",
)

# A curve's coefficient: its index, the row that takes its derivative, and its groups' codes if it has any.
COEFFICIENT = layout("index row codes")

MODEL = layout(
    """
    k p d data columns weight bounds parts
    eta terms weight_row bounds_rows spare_rows slot_counts scratch ones zeros
    density censoring context barrier given
    predict products pack_slots slot_products pack_curve curve_products
    """,
    "stiffness",
)

# Rows first to last of one fit, in pieces that start `gap` rows apart.
JOB = layout("model work fit first last piece gap")
