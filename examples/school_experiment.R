# Who gains from financial education? A clustered experiment in Brazilian schools (Bruhn et al. 2016).
library(grf)
show <- function(label, values) cat(label, sprintf("%.10f", values), "\n")
set.seed(1)

data(schoolrct)
y <- schoolrct$outcome.test.score
w <- schoolrct$treatment
school <- schoolrct$school
X <- schoolrct[!startsWith(names(schoolrct), "outcome.") & !names(schoolrct) %in% c("treatment", "school")]

forest <- causal_forest(X, y, w, W.hat = 0.5, clusters = school, num.trees = 200)
show("average effect:", average_treatment_effect(forest))
show("calibration:", test_calibration(forest)[, 1:2])
importance <- c(variable_importance(forest))
show("importance:", importance)

important <- X[importance > mean(importance)]
refit <- causal_forest(important, y, w, Y.hat = forest$Y.hat, W.hat = 0.5, clusters = school, num.trees = 200)
high <- 1 * (X[c("financial.autonomy.index", "intention.to.save.index")] > 50)
show("projection:", best_linear_projection(refit, high, subset = complete.cases(X))[, 1:2])

# The rule is learnt in half of the schools and judged in the others.
schools <- unique(school)
train <- school %in% sample(schools, length(schools) / 2)
rule <- causal_forest(X[train, ], y[train], w[train], W.hat = 0.5, clusters = school[train], num.trees = 200)
judge <- causal_forest(X[!train, ], y[!train], w[!train], W.hat = 0.5, clusters = school[!train], num.trees = 200)
rate <- rank_average_treatment_effect(judge, predict(rule, X[!train, ])$predictions)
show("AUTOC:", c(rate$estimate, rate$std.err))
show("TOC:", rate$TOC$estimate)
