"""Dense rows from IDX and .npy files."""
