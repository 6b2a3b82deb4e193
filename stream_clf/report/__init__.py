"""Plots that draw on a matplotlib axis, and an HTML page of them. They need the `plot` extra."""

import lazy_loader

# They load on first use: the command line uses this package too, and needs no scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    "stream_clf",
    submod_attrs={
        "api.report": ["plot_learning_curve", "plot_top_features", "write_report"],
        "report.plots": ["plot_calibration", "plot_confusion", "plot_precision_recall", "plot_roc"],
    },
)
