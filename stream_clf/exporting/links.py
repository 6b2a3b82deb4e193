"""From scores to probabilities and a label, as `Scorer` does it."""

import functools

import numpy as np

from stream_clf.exporting.graph import HUGE, Value, apply, decay, extreme, total
from stream_clf.kernels.rows import Array
from stream_clf.models.scorer import Scorer


def decide(scores: list[Value]) -> Value:
    """The first of the best classes."""
    if len(scores) == 1:
        return apply("if_greater", scores[0], 0, 1, 0)
    top, last = extreme("max", scores), len(scores) - 1
    return extreme("min", [apply("if_equal", s, top, k, last) for k, s in enumerate(scores)])


def probabilities(scorer: Scorer, scores: list[Value]) -> list[Value]:
    _, shares = _shifted(_logits(scorer, scores))
    whole = total(shares)
    return [share / whole for share in shares]


def margins(scorer: Scorer, scores: list[Value]) -> list[Value]:
    """log(p / (1 - p)) of each class, where there are several scores with probabilities."""
    if len(scores) == 1 or not scorer.has_probabilities:
        return scores
    logits = _logits(scorer, scores)
    best, (top, shares) = decide(logits), _shifted(logits)
    whole = total(shares)
    # For the best class 1 - p may round to 0, so it is summed from the others.
    others = [apply("if_equal", best, k, -HUGE, logit) for k, logit in enumerate(logits)]
    second, rest = _shifted(others)
    lead = top - second - apply("log", total(rest))
    return [
        apply("if_equal", best, k, lead, logit - top - apply("log", apply("max", whole - share, 1)))
        for k, (logit, share) in enumerate(zip(logits, shares, strict=True))
    ]


def _logits(scorer: Scorer, scores: list[Value]) -> list[Value]:
    """Log-probabilities, up to a constant."""
    if len(scores) == 1:
        return [0.0, *scores] if scorer.link == "logit" else _log_ndtr(scores[0])
    if not scorer.one_vs_rest:
        return scores
    return [_log_expit(s) if scorer.link == "logit" else _log_ndtr(s)[1] for s in scores]


def _shifted(logits: list[Value]) -> tuple[Value, list[Value]]:
    top = extreme("max", logits)
    return top, [decay(logit - top) for logit in logits]


def _log_expit(x: Value) -> Value:
    return apply("min", x, 0) - apply("log", decay(0 - apply("abs", x)) + 1)


def _log_ndtr(x: Value) -> list[Value]:
    """log Phi(-x) and log Phi(x). Few databases have erf, and ONNX has it only in float32."""
    z = apply("abs", x) / np.sqrt(2)
    t = 2 / (z + 2)
    u = t * 2 - 1
    series = functools.reduce(lambda rest, c: u * rest + c, _tail_series()[::-1])
    tail = apply("log", t / 2) + series - z * z
    body = apply("log", 1 - decay(tail))
    return [apply("if_greater", x, 0, tail, body), apply("if_greater", x, 0, body, tail)]


@functools.cache
def _tail_series() -> Array:
    """P in erfc(z) = t exp(P(2t - 1) - z^2), where t = 2 / (2 + z). It is good to 1e-13."""
    from numpy.polynomial import chebyshev
    from scipy.special import erfcx

    fit = chebyshev.chebinterpolate(lambda u: np.log(erfcx(4 / (u + 1) - 2) * 2 / (u + 1)), 22)
    return np.asarray(chebyshev.cheb2poly(fit))
