"""Passes over chunk loaders, the memory budget and progress: all scheduling lives here."""
