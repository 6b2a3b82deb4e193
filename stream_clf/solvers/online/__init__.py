"""Learning one row at a time: stochastic gradient descent, and Kalman filters."""
