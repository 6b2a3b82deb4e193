"""Feature steps: methods whose fitted value maps chunks to other chunks."""
