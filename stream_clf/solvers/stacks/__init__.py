"""Binary problems with an L2 penalty on the same rows, solved one or sixteen to a vector."""
