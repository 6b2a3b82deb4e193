"""The table of coefficients that a statistician expects."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from stream_clf.data.labels.classes import listed
from stream_clf.display import MOST_LISTED, Result, Table, frame, json_data, note_unlisted
from stream_clf.kernels.rows import Array
from stream_clf.models.linear.likelihood import FittedLikelihood
from stream_clf.wording import counted, short_name

_COLUMNS = ("coef", "std_err", "z", "p", "low", "high", "odds_ratio")
_TITLES = {"std_err": "std err", "low": "95% low", "high": "95% high", "odds_ratio": "odds ratio"}
_MOST_LINES = 250  # a longer table is shown only by its first lines
_FEW_GROUPS = 40  # the usual rule of thumb


@dataclass(frozen=True, repr=False)
class Summary(Result):
    """Coefficients in the columns' own units, and what can be inferred about them.

    Attributes
    ----------
    terms : ndarray of str
        "intercept", then the features. Reference levels of categories are left out.
    outcomes : list of str
        What each column of the arrays is about. With one outcome the arrays have one dimension.
    coef, std_err, z, p : ndarray
        The coefficients, with their standard errors and Wald tests from the observed information.
        NaN where there is none.
    low, high : ndarray
        The 95% interval.
    odds_ratio : ndarray or None
        exp(coef). A probit model has none.
    log_likelihood, aic : float
        Summed over the problems of a one-vs-rest or one-vs-one model.
    aliased, separated : list of str
        Terms that are linear combinations of earlier ones, and terms whose estimates are infinite.
    notes : list of str
        How to read the table.
    n_groups : int or None
        If the data was read with `group`, the number of groups that the errors are clustered by.
    """

    terms: Array
    outcomes: list[str]
    coef: Array
    std_err: Array
    z: Array
    p: Array
    low: Array
    high: Array
    odds_ratio: Array | None
    log_likelihood: float
    aic: float
    aliased: list[str]
    separated: list[str]
    notes: list[str]
    n_groups: int | None = None

    @classmethod
    def of(cls, model: FittedLikelihood) -> "Summary":
        inferences, outcomes = model.inferences, model.problem_names()
        coef = np.vstack([model.intercept, model.coef.T])
        shape = (len(coef), coef.shape[1] // len(inferences))

        def joined(name: str, missing: float) -> Array:
            arrays = [getattr(inference, name) for inference in inferences]
            return np.hstack([np.full(shape, missing) if a is None else a for a in arrays])

        aliased, separated = joined("aliased", False), joined("separated", False)
        std_err = np.where(aliased | separated, np.nan, joined("std_err", np.nan))
        if model.multi_class == "multinomial":
            coef, std_err = (coef - coef[:, :1])[:, 1:], std_err[:, 1:]
            outcomes = [f"{label} against {outcomes[0]}" for label in outcomes[1:]]
        names = model.term_names()
        shown = np.append(model.has_intercept, np.ones(len(names) - 1, bool))
        shown[1:][model.left_out] = False
        coef, std_err = (a[shown, 0] if len(outcomes) == 1 else a[shown] for a in (coef, std_err))
        log_likelihood = sum(inference.log_likelihood for inference in inferences)
        aliased_names = names[aliased.any(axis=1)].tolist()
        separated_names = names[separated.any(axis=1)].tolist()
        n_parameters = sum(inference.n_parameters for inference in inferences)
        half = ndtri(0.975) * std_err
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            z, odds_ratio = coef / std_err, np.exp(coef) if model.method.link == "logit" else None
        return cls(
            terms=names[shown],
            outcomes=outcomes,
            coef=coef,
            std_err=std_err,
            z=z,
            p=2 * ndtr(-np.abs(z)),
            low=coef - half,
            high=coef + half,
            odds_ratio=odds_ratio,
            log_likelihood=log_likelihood,
            aic=2 * n_parameters - 2 * log_likelihood,
            aliased=aliased_names,
            separated=separated_names,
            notes=_notes(model, names, aliased_names, separated_names),
            n_groups=model.n_groups,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data, fit for JSON: a number that is not finite becomes None."""
        return dict(json_data(vars(self), infinite=lambda _: None))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each term, and each outcome if there are several."""
        labels = {"term": np.tile(self.terms, len(self.outcomes))}
        if len(self.outcomes) > 1:
            labels = {"outcome": np.repeat(self.outcomes, len(self.terms)), **labels}
        figures = {name: values.T.ravel() for name, values in self._statistics().items()}
        return frame(labels | figures, *labels)

    def _statistics(self) -> dict[str, Array]:
        """The values of each statistic, by term and outcome."""
        names = [name for name in _COLUMNS if getattr(self, name) is not None]
        return {name: getattr(self, name).reshape(len(self.terms), -1) for name in names}

    def tables(self, everything: bool = False) -> list[Table]:
        columns = {name: own for name, own in self._statistics().items() if not np.isnan(own).all()}
        header = ["", *(_TITLES.get(name, name) for name in columns)]
        terms, outcomes = self.terms, self.outcomes
        if self.coef.size > _MOST_LINES and not everything:
            terms, outcomes = terms[:MOST_LISTED], outcomes[:1]
        tables = []
        for number, outcome in enumerate(outcomes):
            rows = [
                (
                    short_name(term),
                    *(_format_cell(name, own[row, number]) for name, own in columns.items()),
                )
                for row, term in enumerate(terms)
            ]
            tables.append(Table(f"Outcome '{outcome}': coefficients", header, rows))
        notes = note_unlisted(self.coef.size - len(terms) * len(outcomes), "coefficient")
        notes += [f"Log-likelihood {self.log_likelihood:.6f}, AIC {self.aic:.3f}.", *self.notes]
        return [*tables, Table("", notes=notes)]


def _format_cell(statistic: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if statistic == "z":
        return f"{value:.2f}"
    if statistic == "p":
        return f"{value:.4f}" if value >= 1e-4 else "<0.0001"
    return f"{value:.6f}" if value == 0 or 1e-4 <= abs(value) < 1e5 else f"{value:.3e}"


def _notes(
    model: FittedLikelihood, names: Array, aliased: list[str], separated: list[str]
) -> list[str]:
    notes = []
    if model.l1:
        notes.append("A fit with an L1 penalty has no standard errors.")
    elif any(inference.std_err is None for inference in model.inferences):
        notes.append(
            "The fit measured no Hessian. For standard errors, fit with solver='irls', whose "
            "memory grows with the square of the columns."
        )
    elif model.n_groups is not None:
        notes.append(f"Standard errors are clustered, in {counted(model.n_groups, 'group')}.")
        if model.n_groups < _FEW_GROUPS:
            notes.append("With so few groups they tend to be too small, and one group gives none.")
        if model.l2:
            notes.append("They leave out the bias of the L2 penalty. To avoid it, fit with C=inf.")
    elif model.l2:
        notes.append(
            "Standard errors are those of the Laplace posterior, with the L2 penalty as the "
            "prior. For maximum likelihood, fit with C=inf."
        )
    if model.method.class_weight is not None and not model.l1:
        invalid = "tests and AIC are" if model.n_groups is None else "AIC is"
        notes.append(f"class_weight counts as a frequency here, so {invalid} not valid.")
    if aliased:
        notes.append(f"Aliased with earlier terms, and held at 0: {listed(aliased)}.")
    if separated:
        notes.append(f"Infinite because of separation, so without errors: {listed(separated)}.")
    elif not model.converged:
        notes.append("The fit did not converge, so this table is not that of the optimum.")
    if model.left_out:
        notes.append(f"Reference levels: {listed(names[1:][model.left_out], 30)}.")
    return notes
