"""The automatic choices do not depend on the unit of the weights."""

import numpy as np
import pytest

import stream_clf as sc
from tests.selection.test_tagging import X, Y

ROWS = X * 0.3  # no counts, since the smoothing of idf is worth one row of weight 1


@pytest.mark.parametrize("weight", [1e-3, 1e6])
def test_weights_of_any_size_give_the_same_tagger(weight):
    plain = sc.AutoClassifier().fit(ROWS, Y[:, :3])
    weighted = sc.AutoClassifier().fit(ROWS, Y[:, :3], np.full(len(Y), weight))
    np.testing.assert_allclose(weighted.predict_proba(ROWS), plain.predict_proba(ROWS), atol=0.01)
    np.testing.assert_allclose(weighted.thresholds_, plain.thresholds_, atol=0.01)
