"""Screen for a rare disease, where a miss costs fifty times as much as a false alarm.

Of the synthetic patients 2% are ill. Choosing the likelier class is accurate, and misses most of
them. The loss matrix moves the threshold to 1/51, which costs far less. The ROC curve looks
flattering; the precision-recall curve shows how many of the alarms are false.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import BLUE, GREEN, ORANGE, save, start

import stream_clf as sc

LOSSES = [[0, 1], [50, 0]]  # rows are the truth, and columns the decision: healthy, ill

options = start(__doc__)
n_rows = 10_000 if options.small else 200_000
random = np.random.default_rng(0)


def patients():
    ill = random.random(n_rows) < 0.02
    measurements = random.normal(size=(n_rows, 4)) + np.outer(ill, [1.4, 1.0, 0.8, 0.5])
    return measurements, np.where(ill, "ill", "healthy")


model = sc.LogisticRegression().fit(*patients())
X, y = patients()
likelier = sc.evaluate(model, X, y, loss_matrix=LOSSES, threshold=0.5)
cheapest = sc.evaluate(model, X, y, loss_matrix=LOSSES)
called_back = sc.decide(model, X, LOSSES) == "ill"
print(f"{called_back.sum():,} of {n_rows:,} patients are called back.")

figure, (roc, precision_recall, cost) = plt.subplots(1, 3, figsize=(13, 4.4))
sc.report.plot_roc(cheapest, roc).set_title("ROC (area)")
sc.report.plot_precision_recall(cheapest, precision_recall).set_title("Precision, recall (area)")

thresholds = np.geomspace(0.001, 0.9, 60)
ill, risk = y == "ill", model.predict_proba(X)[:, 1]
costs = [sc.metrics.ConfusionMatrix().update(ill, risk >= t).cost(LOSSES) for t in thresholds]
cost.semilogx(thresholds, np.divide(costs, n_rows), color=BLUE)
cost.set(title="Cost", xlabel="Threshold", ylabel="Mean loss of a patient", ylim=(0, None))

rules = ("The likelier class", likelier, ORANGE), ("The least expected loss", cheapest, GREEN)
for name, report, colour in rules:
    cleared, false_alarms = report.confusion[0]
    dot = {"color": colour, "s": 60, "zorder": 3}
    roc.scatter(false_alarms / (cleared + false_alarms), report.recall, **dot)
    precision_recall.scatter(report.recall, report.precision, **dot)
    cost.scatter(report.threshold, report.mean_cost, label=name, **dot)
    print(f"{name}: accuracy {report.accuracy:.1%}, recall {report.recall:.1%}", end=", ")
    print(f"cost {report.cost:,.0f}")
cost.legend(loc="lower right")
save(figure, options)
