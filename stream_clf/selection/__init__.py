"""Using models on data: evaluate, decide, cross-validate and compare."""
