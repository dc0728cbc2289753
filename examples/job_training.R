# A bartCause analysis. With that package, it is
#   fit <- bartc(y, z, age + region, data = people, estimand = "att", commonSup.rule = "chisq",
#                n.trees = 30, n.burn = 200, n.samples = 200, n.chains = 2, n.threads = 1)
#   summary(fit)
# conda-forge has no bartCause, so this script makes the same two fits with dbarts, and summarises them by hand.
library(dbarts)
show <- function(label, values) cat(label, sprintf("%.10f", values), "\n")
set.seed(1)

n <- 300
people <- data.frame(age = runif(n, 20, 60), region = sample(c("north", "south", "west"), n, replace = TRUE))
people$z <- rbinom(n, 1, pnorm((40 - people$age) / 15))
people$y <- people$age / 10 + people$z * (1 + (people$region == "south")) + rnorm(n)

sample_bart <- function(...) bart2(..., n.trees = 30, n.burn = 200, n.samples = 200, n.chains = 2, n.threads = 1, verbose = FALSE)
confounders <- makeModelMatrixFromDataFrame(people[c("age", "region")])
scores <- apply(pnorm(sample_bart(confounders, people$z)$yhat.train), 3, mean)
with_arm <- function(arm) unname(cbind(confounders, scores, arm))
fit <- sample_bart(with_arm(people$z), people$y, with_arm(1 - people$z))
show("propensities:", scores[1:3])

observed <- matrix(fit$yhat.train, ncol = n)
other <- matrix(fit$yhat.test, ncol = n)
supported <- (apply(other, 2, sd) / apply(observed, 2, sd))^2 <= qchisq(0.95, 1)
show("rows with support:", sum(supported))

effects <- colMeans(observed - other) * (2 * people$z - 1)
show("first effects:", effects[1:3])

kept <- supported & people$z == 1
expected <- rowMeans((observed - other)[, kept])
in_sample <- mean(people$y[kept]) - rowMeans(other[, kept])
noise <- mean(fit$sigma^2) / sum(kept)
cate <- c(mean(expected), sd(expected))
sate <- c(mean(in_sample), sqrt(var(in_sample) + noise))
pate <- c(mean(expected), sqrt(var(expected) + 2 * noise))
show("cate:", cate)
show("sate:", sate)
show("pate:", pate)
