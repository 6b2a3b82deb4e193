"""The zarr store and the raw file formats."""
