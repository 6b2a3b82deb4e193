"""An evaluation, under the names that its model gives the classes."""

from dataclasses import replace

import numpy as np

from stream_clf.cli import terminal
from stream_clf.cli.show_model import class_names
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.selection.evaluation import Evaluation, describe_rows
from stream_clf.wording import short_name


def show_evaluation(
    model: FittedPipeline, result: Evaluation, everything: bool = False, rows: str = "row"
) -> None:
    names = dict(zip(model.classifier.classes.tolist(), class_names(model), strict=True))
    shown = [names.get(label, short_name(label)) for label in result.classes.tolist()]
    result = replace(result, classes=np.array(shown), pos_label=names.get(result.pos_label))
    title = f"{model.uncalibrated.method.title} on {describe_rows(result, rows)}"
    metrics, *details = result.tables(everything)
    terminal.show([replace(metrics, title=title), *details])
