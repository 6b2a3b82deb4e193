"""Transformers that work a chunk at a time, alone or in a scikit-learn `Pipeline`."""

import lazy_loader

# They load on first use: readers use this package too, and need no scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    "stream_clf",
    submod_attrs={
        "estimators.steps": [
            "Nystroem",
            "PCA",
            "QuadraticFeatures",
            "StandardScaler",
            "TfidfTransformer",
        ]
    },
)
