# Whom does tutoring help? From a file of simulated pupils to a tuned forest and a robust regression.
library(grf)
library(estimatr)
show <- function(label, values) cat(label, sprintf("%.10f", values), "\n")
set.seed(2024)

folder <- dirname(c(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)), ".")[1])
pupils <- read.csv(file.path(folder, "tutoring.csv"))
pupils <- pupils[!is.na(pupils$score), ]
pupils$log.income <- log(pupils$family.income)
pupils$attendance <- exp(-pupils$absences / 7)
pupils$gain <- log(pupils$score / pupils$prior.score)

X <- pupils[c("log.income", "prior.score", "attendance")]
y <- (pupils$gain - mean(pupils$gain)) / sd(pupils$gain)
w <- as.numeric(pupils$tutored == "yes")
noise <- matrix(rnorm(nrow(X) * 2), nrow(X), 2)
X.all <- cbind(as.matrix(X), noise)

forest <- causal_forest(X.all, y, w, W.hat = 0.5, num.trees = 200,
                        tune.parameters = c("min.node.size", "alpha"), tune.num.reps = 30)
tau.hat <- predict(forest)$predictions
average <- average_treatment_effect(forest)
show("chosen:", unlist(forest$tuning.output$params))
show("first effects:", tau.hat[1:3])
show("average effect:", average)

high <- tau.hat > quantile(tau.hat, 0.5)
by.region <- tapply(tau.hat, pupils$region, mean)
show("by region:", by.region)

regression <- lm_robust(y ~ w * high, se_type = "HC1")
show("coefficients:", coef(regression))
show("standard errors:", regression$std.error)
