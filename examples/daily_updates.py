"""Keep models up to date as synthetic documents arrive, without reading old ones again.

`merge` adds a model of today's rows to that of all earlier days, and gives exactly the model of
one fit on them all. `partial_fit` lets an online model go on from where it stood. Between days
the models exist only as files.
"""

import matplotlib.pyplot as plt
from common import GREY, save, start

import stream_clf as sc

options = start(__doc__)
n_days, rows_a_day, n_words = (5, 500, 2_000) if options.small else (14, 3_000, 47_236)
days = range(1, n_days + 1)
test = sc.synthetic.rcv1_shaped(5 * rows_a_day, n_words, random_state=0)
bayes_file, online_file = options.out / "bayes.sclf", options.out / "online.sclf"

errors = []
for day in days:
    today = sc.synthetic.rcv1_shaped(rows_a_day, n_words, random_state=day)

    todays_bayes = sc.MultinomialNB(alpha=0.1).fit(today)
    if day == 1:
        bayes, online = todays_bayes, sc.SGDLogisticRegression(alpha=1e-5)
    else:
        bayes, online = sc.load(bayes_file).merge(todays_bayes), sc.load(online_file)
    online.partial_fit(today)
    sc.save(bayes, bayes_file)
    sc.save(online, online_file)

    errors.append([1 - model.score(test) for model in (todays_bayes, bayes, online)])
    print("Day {:2}: today alone {:.1%}, merged {:.1%}, online {:.1%}".format(day, *errors[-1]))

alone, merged, continued = zip(*errors, strict=True)
figure, ax = plt.subplots(figsize=(7, 4.5))
ax.plot(days, alone, "o--", color=GREY, label="Naive Bayes of that day alone")
ax.plot(days, merged, "o-", label="Naive Bayes, by merge")
ax.plot(days, continued, "o-", label="SGD logistic regression, by partial_fit")
ax.set(xlabel="Day", xticks=days, ylabel="Test error", title="No old row is read again")
ax.yaxis.set_major_formatter("{x:.1%}")
ax.legend(loc="upper right")
save(figure, options)
