"""What counts as small, settled, significant or slow, wherever a solver must judge that."""

NEGLIGIBLE = 0.02  # as a share of what is typical
DISPARITY = 30.0  # squares that average this many times the usual one are of several scales
LEAST_GAIN = 1.5e-3  # a loss that falls by less than this share has settled
SIGNIFICANT = 4.0  # standard errors, which noise does not reach even in many tests
SIDE_BY_SIDE = 2  # large jobs at a time; fixed, so that threads change neither result nor memory
PATIENCE = 8  # iterations without a new low, after which a solver has stalled
MOST_ITERATIONS = 200  # a method that takes longer hands over to another
MOST_NARROW = 1024  # columns of an SVM; on more, dual ascent is faster
