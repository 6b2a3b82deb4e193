"""Labels: their spelling, their mapping to others, and the choice of some of them."""
