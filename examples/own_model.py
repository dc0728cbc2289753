"""own_model.R, line by line, with no R."""

import numpy as np

from twinforest import BartSampler, RRandom


def show(label, values):
    print(label, *(f"{value:.10f}" for value in np.ravel(values)))


stream = RRandom(1)

n = 300
X = stream.runif((n, 3))
dose = X[:, 0] + stream.rnorm(n)
y = 2 * dose + 4 * np.sin(3 * X[:, 0]) + stream.rt(n, 3)

sampler = BartSampler(X, y, n_trees=50, n_chains=1, seed=stream)
slope = 0
precisions = np.ones(n)
slopes = np.zeros(400)
for step in range(400):
    sampler.set_offset(slope * dose, update_scale=step < 100)
    sampler.set_weights(precisions)
    f = sampler.run(0, 1).train.ravel() - slope * dose
    sigma = sampler.get_sigmas()
    information = np.sum(precisions * dose**2)
    slope = stream.rnorm(1, np.sum(precisions * dose * (y - f)) / information, sigma / np.sqrt(information)).item()
    precisions = stream.rgamma(n, 2, rate=(3 + ((y - f - slope * dose) / sigma) ** 2) / 2)
    slopes[step] = slope

kept = slopes[100:]
show("slope:", [kept.mean(), kept.std(ddof=1)])
show("interval:", np.quantile(kept, [0.025, 0.975]))
show("sigma:", sigma)
show("least precision:", precisions.min())
show("last fits:", f[:3])
show("at the centre:", sampler.predict([[0.5, 0.5, 0.5]]))
