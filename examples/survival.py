"""Survival curves from a random survival forest, against what happened to held-out rows."""

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import CensoredData, ecdf
from sklearn.model_selection import train_test_split

import rforest
from rforest import inspection, plot

OUTCOME = ["event", "time"]
GROUPS = ["low", "middle", "high"]


def simulated_pumps(n_rows: int = 4000) -> pd.DataFrame:
    """Return pumps and the months until they failed, or until they were last seen working."""
    rng = np.random.default_rng(0)
    pumps = pd.DataFrame(
        {
            "load": rng.uniform(0.3, 1, n_rows),
            "vibration": rng.lognormal(0, 0.5, n_rows),
            "seal": rng.choice(["carbon", "ceramic", "rubber"], n_rows),
            "altitude": rng.uniform(0, 2000, n_rows),  # this has no effect
        }
    )
    wear = 2 * pumps.load + 0.5 * pumps.vibration + 0.8 * (pumps.seal == "rubber")
    fails, last_seen = 400 * np.exp(-wear) * rng.weibull(1.5, n_rows), rng.uniform(6, 120, n_rows)
    pumps.loc[rng.random(n_rows) < 0.1, "vibration"] = np.nan
    return pumps.assign(event=fails <= last_seen, time=np.minimum(fails, last_seen))


source = "a CSV file with the columns 'event' (0 or 1) and 'time'; default: simulated pumps"
options = common.parser(__doc__, source).parse_args()
if options.data:
    table = common.read_table(options.data, options.decimal, needed=OUTCOME)
    common.require_numbers(table[OUTCOME])
    common.require_values(table[OUTCOME])
else:
    table = simulated_pumps()
X, X_test, y, y_test = train_test_split(table.drop(columns=OUTCOME), table[OUTCOME], random_state=0)

model = rforest.RandomSurvivalForest(min_samples_leaf=15, oob_score=True, random_state=0).fit(X, y)
print(f"Concordance: {model.oob_score_:.3f} out of bag, {model.score(X_test, y_test):.3f} held out")

times = np.linspace(0, y["time"].quantile(0.98), 200)
curves = model.predict_survival_function(X_test, times=times)
by_risk = np.array_split(model.predict(X_test).argsort(), len(GROUPS))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for name, rows in zip(GROUPS, by_risk, strict=True):
    seen = y_test.iloc[rows]
    observed = ecdf(CensoredData.right_censored(seen["time"], seen["event"] == 0)).sf.evaluate(
        times
    )
    predicted = curves[rows].mean(axis=0)
    [line] = left.plot(times, predicted, label=f"{name} risk")
    left.step(times, observed, ":", where="post", color=line.get_color())
    print(f"{name} risk: the curves differ by {abs(predicted - observed).mean():.3f} on average")
left.set(xlabel="Time", ylabel="Share without an event", ylim=(0, 1.02))
left.set_title("Held-out rows: predicted, and observed (dotted)")
left.legend()

plot.importances(inspection.oob_permutation_importance(model, X, y, random_state=0), ax=right)
right.set(title="What the risk depends on", xlabel="Concordance lost by shuffling")
common.save(figure, options.out, "survival")
