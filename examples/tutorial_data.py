"""Write the two simulated files of the tutorials to the working folder."""

import numpy as np
import pandas as pd
from scipy.special import expit

from twinforest import RRandom

stream = RRandom(2027)

# An experiment. A voucher raises spending by about 14 for customers who have been away for over 90 days, and else by 2.
n = 4000
customers = pd.DataFrame({"customer": [f"C{number:04}" for number in range(n)]})
customers["age"] = stream.runif(n, 18, 75).round()
customers["days_away"] = (110 * stream.rexp(n)).round()
customers["orders"] = stream.rpois(n, 4)
customers["channel"] = np.array(["app", "shop", "web"])[stream.sample(3, n, replace=True)]
has_voucher = stream.rbinom(n, 1, 0.5)
effects = 2 + 12 * expit((customers["days_away"] - 90) / 10)
customers["offer"] = np.where(has_voucher, "voucher", "none")
customers["spending"] = (60 + 4 * customers["orders"] + has_voucher * effects + 15 * stream.rnorm(n)).round(2)
customers.to_csv("vouchers.csv", index=False)

# An observational study. Sicker patients get the drug more often, and it lowers everyone's blood pressure by 5.
n = 3000
patients = pd.DataFrame({"clinic": [f"K{number % 60:02}" for number in range(n)]})
patients["age"] = stream.rnorm(n, 60, 10).round()
patients["baseline"] = stream.rnorm(n, 145, 12).round()
patients["bmi"] = np.where(stream.runif(n) < 0.08, np.nan, stream.rnorm(n, 28, 4).round(1))
patients["smoker"] = np.where(stream.rbinom(n, 1, 0.25), "yes", "no")
patients["drug"] = stream.rbinom(n, 1, expit((patients["baseline"] - 145) / 20 + (patients["age"] - 60) / 40))
noise = np.resize(2 * stream.rnorm(60), n) + 8 * stream.rnorm(n)
patients["pressure"] = (30 + 0.7 * patients["baseline"] + 0.2 * patients["age"] - 5 * patients["drug"] + noise).round()
patients.to_csv("pressure.csv", index=False)
