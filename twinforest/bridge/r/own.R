# A user's own function.

own_function <- function(code) {
  made <- run_code(code, list())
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

# Undoes `_tagged` in method.py.
untagged <- function(tagged) {
  values <- tagged$values
  if (tagged$kind == "null") return(NULL)
  if (tagged$kind == "list") return(lapply(values, untagged))
  if (tagged$kind == "table") return(data.frame(lapply(values, untagged), check.names = FALSE))
  if (tagged$kind == "categorical") return(factor(values, seq_along(tagged$levels), tagged$levels))
  if (tagged$kind == "string") return(structure(c(NA, tagged$levels)[values + 1], dim = dim(values)))
  values[is.nan(values)] <- NA
  if (tagged$kind == "boolean") values != 0 else values
}

method_answer <- function(code, data, seed, level, parameters) {
  data <- untagged(data)
  method <- own_function(code)
  parameters <- untagged(parameters)
  if ("level" %in% names(formals(method)) && is.null(parameters[["level"]])) parameters$level <- level
  # Only a list keeps its names on the way back, so a vector that is named by fields or targets becomes one.
  fields <- c("estimate", "std_error", "lower", "upper", "p_value")
  known <- c(fields, if (is.list(data)) names(data[["truth"]]))
  listed <- function(value, holds_numbers = FALSE) {
    if (holds_numbers) return(value)
    if (is.list(value)) return(Map(listed, value, holds_numbers = seq_along(value) %in% which(names(value) %in% fields)))
    if (any(names(value) %in% known)) as.list(value) else value
  }
  set.seed(seed)
  listed(do.call(method, c(alist(data, seed), parameters)))
}
