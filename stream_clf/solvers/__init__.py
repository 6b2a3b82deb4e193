"""Newton, L-BFGS, online and dual solvers, written as plans."""
