# A model of one's own: y = slope * dose + f(x) + noise, with BART for f and Student's t for the noise.
# The t distribution is a normal one whose precisions are drawn from a gamma distribution.
library(dbarts)
show <- function(label, values) cat(label, sprintf("%.10f", values), "\n")
set.seed(1)

n <- 300
X <- matrix(runif(n * 3), n, 3)
dose <- X[, 1] + rnorm(n)
y <- 2 * dose + 4 * sin(3 * X[, 1]) + rt(n, 3)

sampler <- dbarts(X, y, control = dbartsControl(n.trees = 50L, n.chains = 1L, n.threads = 1L, updateState = FALSE))
slope <- 0
precisions <- rep(1, n)
slopes <- numeric(400)
for (step in 1:400) {
  sampler$setOffset(slope * dose, updateScale = step <= 100)
  sampler$setWeights(precisions)
  f <- c(sampler$run(0L, 1L)$train) - slope * dose
  sigma <- sampler$getSigmas()
  information <- sum(precisions * dose^2)
  slope <- rnorm(1, sum(precisions * dose * (y - f)) / information, sigma / sqrt(information))
  precisions <- rgamma(n, 2, rate = (3 + ((y - f - slope * dose) / sigma)^2) / 2)
  slopes[step] <- slope
}

kept <- slopes[-(1:100)]
show("slope:", c(mean(kept), sd(kept)))
show("interval:", quantile(kept, c(0.025, 0.975)))
show("sigma:", sigma)
show("least precision:", min(precisions))
show("last fits:", f[1:3])
show("at the centre:", sampler$predict(matrix(0.5, 1, 3)))
