# A user's own function.

own_function <- function(code) {
  made <- evaluate(code)
  if (!is.function(made)) stop("The R code must end in a function.")
  made
}

own_arguments <- function(code) as.character(names(formals(own_function(code))))

own_answer <- function(code, X, y, w, X_new, columns, optional) {
  estimator <- own_function(code)
  colnames(X) <- colnames(X_new) <- columns
  wanted <- optional[names(optional) %in% names(formals(estimator))]
  set.seed(optional$seed)
  answer <- do.call(estimator, c(alist(X, y, w, X_new), Filter(Negate(is.null), wanted)))
  known <- c("estimate", "std_error", "lower", "upper", "average", "average_std_error")
  if (is.list(answer)) lapply(as.list(answer)[intersect(known, names(answer))], as.double)
}

method_answer <- function(code, data, seed, level, parameters) {
  data <- untagged(data)
  method <- own_function(code)
  parameters <- untagged(parameters)
  if ("level" %in% names(formals(method)) && is.null(parameters[["level"]])) parameters$level <- level
  set.seed(seed)
  tagged(do.call(method, c(alist(data, seed), parameters)), "The method's result")
}
