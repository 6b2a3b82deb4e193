"""The store: zarr v3 parts, and a manifest that commits them."""
