"""Newton's method and L-BFGS, for a smooth loss with L2 and L1 penalties."""
