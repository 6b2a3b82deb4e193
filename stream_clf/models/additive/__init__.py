"""The additive model: a curve for each column, and surfaces for some pairs."""
