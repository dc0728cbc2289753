# How far off is a causal forest under confounding? A simulation that makes its own data.
library(grf)
show <- function(label, values) cat(label, sprintf("%.10f", values), "\n")
set.seed(1)

n <- 600
for (replication in 1:3) {
  X <- matrix(rnorm(n * 5), n, 5)
  w <- rbinom(n, 1, 0.3 + 0.4 * (X[, 2] > 0))
  effect <- pmax(X[, 1], 0)
  y <- effect * w + X[, 2] + runif(n, -1, 1) + rexp(n, 2)
  test <- sample(n, 100)

  forest <- causal_forest(X[-test, ], y[-test], w[-test], num.trees = 400)
  found <- predict(forest, X[test, ], estimate.variance = TRUE)
  show("error:", sqrt(mean((found$predictions - effect[test])^2)))
  show("standard error:", mean(sqrt(found$variance.estimates)))
  show("effect on the treated:", average_treatment_effect(forest, target.sample = "treated"))
  show("Qini:", rank_average_treatment_effect(forest, X[-test, 1], target = "QINI")$std.err)
}
