# The worker's side of a call, and the models that it holds.

models <- new.env()

# A function from its name, which may be "package::name".
find_function <- function(name) {
  parts <- strsplit(name, "::", fixed = TRUE)[[1]]
  if (length(parts) == 2) getExportedValue(parts[1], parts[2]) else get(name, mode = "function")
}

# Arguments go in by name, since a call that held the data would be deparsed into every message.
invoke <- function(name, arguments) {
  references <- sapply(names(arguments), as.name, simplify = FALSE)
  do.call(find_function(name), references, envir = list2env(arguments, parent = globalenv()))
}

# Only what worker.py can send: named lists, text, bytes and doubles. An integer NA would arrive as a number.
plain <- function(value) {
  if (is.null(value) || is.raw(value)) return(value)
  if (is.list(value)) {
    if (!length(value)) return(list())
    if (is.null(names(value))) names(value) <- seq_along(value)
    unnamed <- is.na(names(value)) | !nzchar(names(value))
    names(value)[unnamed] <- which(unnamed)
    return(lapply(value, plain))
  }
  if (is.character(value) || is.factor(value)) return(enc2utf8(as.character(value)))
  structure(as.double(value), dim = dim(value))
}

failure <- function(condition) {
  list(error = conditionMessage(condition), lacking = if (inherits(condition, "packageNotFoundError")) condition$package)
}

answer <- function(name, arguments) {
  warnings <- character()
  reply <- withCallingHandlers(
    tryCatch(list(value = plain(invoke(name, arguments))), error = failure),
    warning = function(condition) {
      warnings <<- union(warnings, conditionMessage(condition))
      tryInvokeRestart("muffleWarning")
    }
  )
  c(reply, list(warnings = warnings))
}

has_model <- function(key) exists(key, envir = models, inherits = FALSE)

# Returns the seconds that the fit took.
fit_model <- function(key, maker, arguments) {
  # Loading the package is not part of the fit.
  if (maker == "forest_fit") loadNamespace("grf")
  if (maker %in% c("bart_fit", "sampler_start")) loadNamespace("dbarts")
  started <- Sys.time()
  models[[key]] <- invoke(maker, arguments)
  as.double(Sys.time() - started, units = "secs")
}

use_model <- function(key, action, arguments) invoke(action, c(list(model = models[[key]]), arguments))

drop_models <- function(keys) rm(list = intersect(keys, ls(models)), envir = models)

evaluate <- function(code, variables = list()) {
  eval(parse(text = code, keep.source = FALSE), list2env(variables, parent = globalenv()))
}

run_code <- function(code, variables) tagged(evaluate(code, lapply(variables, untagged)))

# conda-forge names packages in lower case, so the case does not matter here.
versions <- function(packages) {
  installed <- .packages(all.available = TRUE)
  known <- installed[match(tolower(packages), tolower(installed))]
  version_of <- function(package) if (package %in% installed) utils::packageDescription(package)$Version else "not installed"
  c(list(R = as.character(getRversion())), sapply(unique(ifelse(is.na(known), packages, known)), version_of, simplify = FALSE))
}

loaded_versions <- function() {
  packages <- Filter(function(name) !identical(getNamespaceVersion(name), getNamespaceVersion("stats")), loadedNamespaces())
  c(list(R = as.character(getRversion())), sapply(setdiff(packages, "base"), getNamespaceVersion, simplify = FALSE))
}

package_data <- function(name, package) {
  found <- new.env()
  suppressWarnings(utils::data(list = name, package = package, envir = found))
  if (is.null(found[[name]])) stop("This version of ", package, " has no data set ", name, ".")
  found[[name]]
}
