# What needs no stored model: the simple estimators, and reading a file.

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

# The columns at these positions, as R reads them. Empty text is a gap and padding is dropped, as in read_table.
read_csv_columns <- function(path, positions) {
  table <- read.csv(path, na.strings = c("NA", ""), strip.white = TRUE, encoding = "UTF-8", row.names = NULL)
  lapply(unname(as.list(table)[positions]), function(column) {
    list(values = if (is.character(column)) trimws(column) else column, missing = is.na(column))
  })
}
