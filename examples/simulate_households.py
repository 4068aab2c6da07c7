"""Prints households.csv. Arrears follow the share of all income that goes on all payments, which is no column."""

import numpy as np
import pandas as pd

random, rows = np.random.default_rng(0), 5000


def payments(share_with_one, usual):
    return ((random.random(rows) < share_with_one) * usual * means**0.6 * random.lognormal(0, 0.4, rows)).round(-1)


means = random.lognormal(0, 0.35, rows)
table = pd.DataFrame(
    {
        "own_income": (2600 * means * random.lognormal(0, 0.3, rows)).round(-1),
        "partner_income": ((random.random(rows) < 0.6) * 2000 * means * random.lognormal(0, 0.4, rows)).round(-1),
        "rent_payment": payments(1.0, 600),
        "car_payment": payments(0.6, 380),
        "card_payment": payments(0.8, 260),
        "study_payment": payments(0.4, 320),
        "savings": (3000 * means * random.lognormal(0, 1.1, rows)).round(-2),
        "age": random.integers(21, 70, rows),
        "children": random.poisson(0.9, rows),
    }
).astype(int)
table["job"] = random.choice(["permanent", "fixed term", "casual", "self-employed"], rows, p=[0.55, 0.2, 0.1, 0.15])
burden = table.filter(like="payment").sum(axis=1) / table.filter(like="income").sum(axis=1)
log_odds = 16 * burden.clip(0.25, 0.65) - 8.5 + 1.2 * (table.savings < 1000) + 1.1 * (table.job == "casual")
table["target"] = np.where(log_odds + 0.3 * table.children > random.logistic(size=rows), "arrears", "paid")
print(table.to_csv(index=False, lineterminator="\n"), end="")
