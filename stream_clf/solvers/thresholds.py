"""What counts as small, as settled and as significant, wherever a solver must judge that."""

NEGLIGIBLE = 0.02  # as a share of what is typical
LEAST_GAIN = 1.5e-3  # a loss that falls by less than this share has settled
SIGNIFICANT = 4.0  # standard errors, which noise does not reach even in many tests
SIDE_BY_SIDE = 2  # large jobs at a time; fixed, so that threads change neither result nor memory
