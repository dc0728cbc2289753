# Treatment effects with BART, with an estimated propensity among the covariates.
library(dbarts)
show <- function(label, values) cat(label, sprintf("%.10f", values), "\n")
set.seed(1)

n <- 400
X <- matrix(runif(n * 4), n, 4)
w <- rbinom(n, 1, 0.25 + X[, 1] / 2)
y <- 3 * X[, 1] + (1 + 2 * (X[, 2] > 0.5)) * w + rnorm(n)

propensity <- colMeans(pnorm(bart(X, w, ntree = 50, verbose = FALSE)$yhat.train))
show("propensities:", propensity[1:3])

with_arm <- function(arm) unname(cbind(X, propensity, arm))
fit <- bart2(with_arm(w), y, rbind(with_arm(1), with_arm(0)), n.chains = 2, n.threads = 1, verbose = FALSE)
effects <- fit$yhat.test[, , 1:n] - fit$yhat.test[, , n + 1:n]
show("sigma:", rowMeans(fit$sigma))
show("first effects:", apply(effects[, , 1:3], 3, mean))
show("first interval:", quantile(effects[, , 1], c(0.025, 0.975)))
treated <- apply(effects[, , w == 1], 1:2, mean)
show("effect on the treated:", c(mean(treated), quantile(treated, c(0.025, 0.975))))
show("splits:", apply(fit$varcount, 3, mean))
