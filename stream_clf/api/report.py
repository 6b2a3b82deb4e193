"""The functions of `stream_clf.report` that take a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stream_clf.estimators.pipelines import fitted_pipeline_of, split_foreign_steps
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.report import page, plots
from stream_clf.selection.drift import Drift
from stream_clf.selection.evaluation import Evaluation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def write_report(
    path: PathLike,
    model: Any,
    evaluation: Evaluation | Drift,
    storage_options: StorageOptions = None,
) -> None:
    """Write the metrics, curves and tables of an evaluation as one self-contained HTML page.

    Parameters
    ----------
    path : str or path
        A file or an fsspec URL. A file that is there is replaced only by a complete one.
    model : classifier or sklearn.pipeline.Pipeline or None
        The model, for its learning curve and top features. None for a result of `evaluate_scores`.
    evaluation : Evaluation or Drift
        From `evaluate`, `evaluate_scores`, `learn` or `drift`.
    storage_options : dict, optional
        For fsspec, such as credentials.
    """
    fitted = None if model is None else _fitted(model)
    page.write_page(Location.of(path, storage_options), fitted, evaluation)


def plot_learning_curve(model: Any, ax: Axes | None = None) -> Axes:
    """Plot the objective of an iterative or online fit against the number of passes.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted iterative or online model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    """
    return plots.draw_learning_curve(_fitted(model), ax)


def plot_top_features(
    model: Any, ax: Axes | None = None, *, label: object = None, n: int = 15
) -> Axes:
    """Plot bars for the features that most separate a class from the others.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    label : int or bool or str, optional
        The class. By default the positive one of two, and else the last.
    n : int
        How many features to show.
    """
    return plots.draw_top_features(_fitted(model), ax, label, n)


def _fitted(model: Any) -> FittedPipeline:
    """The fitted model, without other libraries' steps."""
    return fitted_pipeline_of(split_foreign_steps(model)[1])
