# The estimators that need no stored model.

knn_effects <- function(X, y, w, k, points) {
  in_arm <- function(arm) {
    rows <- FNN::get.knnx(X[w == arm, , drop = FALSE], points, k)$nn.index
    outcomes <- matrix(y[w == arm][rows], ncol = k)
    means <- rowMeans(outcomes)
    list(means = means, variances = rowSums((outcomes - means)^2) / (k * (k - 1)))
  }
  treated <- in_arm(1)
  control <- in_arm(0)
  list(estimates = treated$means - control$means, variances = treated$variances + control$variances)
}

residual_slope <- function(y, w, weights, clusters, classical) {
  fit <- lm(y ~ w, weights = weights)
  if (is.na(coef(fit)[2])) return(c(NA, NA))
  covariance <- if (classical) {
    vcov(fit)
  } else if (is.null(clusters)) {
    sandwich::vcovHC(fit, type = "HC3")
  } else {
    sandwich::vcovCL(fit, cluster = clusters, type = "HC1")
  }
  c(coef(fit)[2], sqrt(covariance[2, 2]))
}
