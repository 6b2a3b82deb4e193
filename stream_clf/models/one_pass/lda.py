"""Gaussian classes that share one covariance, and Fisher's projection."""

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Step
from stream_clf.features.maps import Project
from stream_clf.kernels.rows import Array
from stream_clf.models.linear.base import FittedLinear, linear_fields
from stream_clf.models.method import check_array, immutable
from stream_clf.models.one_pass.base import FittedOnePass, Unready, log_of, priors_of
from stream_clf.models.one_pass.covariance import SWAMPING, CovarianceMethod, Shrinkage
from stream_clf.models.settings import Count, NonNegative, Priors
from stream_clf.models.steps.base import FittedStep, StepMethod, with_new_columns
from stream_clf.models.units import find_swamped, scales_of, warn_of_swamped
from stream_clf.stats.covariance import EPSILON, RESOLVED, Covariance, oas_amount
from stream_clf.stats.moments import Moments, ratio
from stream_clf.stats.scatter import Scatter

_LEAST_VARIANCE = 1e-4  # as a share of that between classes


@immutable
class FittedLda(FittedOnePass, FittedLinear, FittedStep):
    shown = (
        "means",
        "priors",
        "covariance",
        "shrinkage",
        "xbar",
        "scalings",
        "explained_variance_ratio",
    )
    prefix = "lineardiscriminantanalysis"

    means: Array
    priors: Array
    covariance: Array
    shrinkage: float
    xbar: Array
    scalings: Array
    explained_variance_ratio: Array

    @property
    def width(self) -> int:
        return int(self.scalings.shape[1])

    def chunk_map(self) -> Step:
        # They are checked here, since a user may give `coef` other columns and not transform.
        check_array("scalings_", self.scalings, (self.schema.n_features, self.width), np.float64)
        check_array("xbar_", self.xbar, (self.schema.n_features,), np.float64)
        return Project(self.scalings.copy(), self.xbar @ self.scalings)

    def output_schema(self, schema: Schema) -> Schema:
        return with_new_columns(schema, self.width)

    def digest_items(self) -> tuple[object, ...]:
        return self.scalings, self.xbar


@immutable
class LdaMethod(CovarianceMethod, StepMethod):
    saves = (FittedLda, Unready, Scatter, Moments)
    unshared_settings = ("tol",)  # models of format version 1 have another default

    shrinkage: Shrinkage = None
    priors: Priors | None = None
    n_components: Count | None = None
    tol: NonNegative = 0.0

    def check(self, schema: Schema) -> None:
        super().check(schema)
        self._n_components(schema)

    def output_schema(self, schema: Schema) -> Schema:
        return with_new_columns(schema, self._n_components(schema))

    def estimate(self, summarised: FittedOnePass) -> FittedLda:
        scatter, schema = summarised.summary, summarised.schema
        means, priors = scatter.moments.means, priors_of(self.priors, scatter.weights)
        xbar = priors @ means
        covariance, shrinkage = self._covariance(scatter, scales_of(schema, scatter.moments) ** 2)
        # Means are taken from their centre, or a large one would drown the scores in rounding.
        spread = scatter.moments.centred_means()
        spread = np.where(scatter.weights[:, None] > 0, spread - priors @ spread, 0.0)
        whiten = self._whitener(covariance, scatter, spread, schema.n_rows)
        whitened = spread @ whiten
        coef = whitened @ whiten.T
        offsets = log_of(priors) - (whitened**2).sum(axis=1) / 2
        axes, explained = self._principal_axes(whitened, priors, self._n_components(schema))
        if self.shrinkage != "oas":
            added = shrinkage * np.diag(covariance.matrix).mean()
            warn_of_swamped("shrinkage", schema, find_swamped(scatter.moments, added / SWAMPING))
        return FittedLda(
            **vars(summarised),
            **linear_fields(coef, offsets - coef @ xbar),
            means=means,
            priors=priors,
            covariance=covariance.matrix,
            shrinkage=shrinkage,
            xbar=xbar,
            scalings=whiten @ axes,
            explained_variance_ratio=explained,
        )

    def _n_components(self, schema: Schema) -> int:
        most = min(len(schema.labels) - 1, schema.n_features)
        if (self.n_components or most) > most:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}."
            )
        return self.n_components or most

    def _covariance(self, scatter: Scatter, units: Array) -> tuple[Covariance, float]:
        """The covariance after shrinkage, and the amount of shrinkage."""
        total = scatter.weights.sum()
        covariance = scatter.within(0).times(1 / total)
        target = np.diag(covariance.matrix)
        if self.shrinkage == "oas":
            amount = oas_amount(covariance.matrix, total)
            target = np.where(target > 0, target, scatter.moments.pooled().variances[0])
        else:
            amount, target = float(self.shrinkage or 0), (target / units).mean() * units
        return covariance.shrunk(amount, target), amount

    def _whitener(self, within: Covariance, scatter: Scatter, spread: Array, n_rows: int) -> Array:
        """A direction in which the classes differ and none varies tells them apart for certain.

        It gets a small share of the variance between them. Too few rows leave such directions by
        chance, so then only single columns count.
        """
        weights, sizes = scatter.weights, scatter.typical_means
        n_classes, total = int(np.count_nonzero(weights)), weights.sum()
        most_rank = n_rows - n_classes if n_rows else np.inf
        whiten, _ = within.whitener(sizes, spread, self.tol, most_rank)
        differ = (np.abs(spread) > 16 * EPSILON * sizes).any(axis=0)
        # Without a root, `whitener` has shown that no combination of columns is such a direction.
        if within.root is None or max(n_rows, total) - n_classes < np.count_nonzero(differ):
            differ &= np.diag(within.matrix) == 0
        if whiten.shape[1] == len(whiten) or not differ.any():
            return whiten
        gaps = spread * differ * np.sqrt(_LEAST_VARIANCE * weights / total)[:, None]
        floored = within.plus(Covariance(gaps.T @ gaps, gaps))
        wider, _ = floored.whitener(sizes, spread, self.tol, most_rank)
        return wider if wider.shape[1] > whiten.shape[1] else whiten

    def _principal_axes(self, means: Array, priors: Array, wanted: int) -> tuple[Array, Array]:
        """The axes of the whitened means and their shares of the variance, 0 beyond the rank."""
        left, lengths, right = np.linalg.svd(means * np.sqrt(priors)[:, None], full_matrices=False)
        least = max(self.tol, RESOLVED**0.5) * lengths.max(initial=0)
        found = min(wanted, np.count_nonzero(lengths > least))
        signs = np.where(left[np.flatnonzero(priors)[-1], :found] < 0, -1, 1)
        axes, explained = np.zeros((means.shape[1], wanted)), np.zeros(wanted)
        axes[:, :found] = right[:found].T * signs  # the last class lies above 0
        explained[:found] = ratio(lengths[:found] ** 2, lengths @ lengths)
        return axes, explained
