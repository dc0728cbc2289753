# Fits that were saved in R.

read_saved <- function(contents) {
  path <- tempfile()
  on.exit(unlink(path))
  writeBin(contents, path)
  saved <- readRDS(path)
  if (inherits(saved, "bart")) return(saved_bart(saved))
  if (!inherits(saved, c("grf", "boosted_regression_forest"))) stop("it holds an object of class ", class(saved)[1], ".")
  loadNamespace("grf")
  saved
}

# In the form that bart_fit returns.
saved_bart <- function(fit) {
  loadNamespace("dbarts")
  if (is.null(fit$yhat.train)) stop("the fit kept no training draws.")
  sampler <- fit[["fit"]]
  chains <- if (is.null(sampler)) fit[["n.chains"]] else sampler$control@n.chains
  if (length(dim(fit$yhat.train)) == 2 && chains > 1) {
    # Combined draws list one chain after another, whereas sigma alternates between chains.
    apart <- function(draws) aperm(array(draws, c(nrow(draws) / chains, chains, ncol(draws))), c(2, 1, 3))
    fit[c("yhat.train", "varcount")] <- lapply(fit[c("yhat.train", "varcount")], apart)
  }
  rows <- tail(dim(fit$yhat.train), 1)
  probit <- is.null(fit[["sigma"]])
  model <- list(fit = fit, probit = probit, k = 2, shape = c(chains, length(fit$yhat.train) / rows / chains), offset = rep(0, rows))
  if (is.null(sampler)) {
    model$X <- matrix(0, rows, tail(dim(fit$varcount), 1), dimnames = list(NULL, tail(dimnames(fit$varcount), 1)[[1]]))
    model$y <- if (is.null(fit[["y"]])) seq_len(rows) %% 2 else fit$y
    model$no_trees <- "The fit was saved without its trees, so it has only the training rows' draws. Fit with keepTrees = TRUE."
    return(structure(model, class = "saved_bart"))
  }
  model$X <- matrix(sampler$data@x, rows, dimnames = list(NULL, colnames(sampler$data@x)))
  model$y <- sampler$data@y
  if (!is.null(sampler$data@offset)) model$offset <- sampler$data@offset
  # Unless its state was read before saving, dbarts predicts a constant, in silence.
  again <- tryCatch(bart_latent(model, model$X[1:2, , drop = FALSE], model$offset[1:2], NULL), error = function(condition) NA)
  if (!isTRUE(all.equal(again, bart_latent(model, NULL, NULL, 1:2)))) {
    model$no_trees <- "The fit was saved without its trees. Fit with keepTrees = TRUE, and run invisible(fit$fit$state) before saveRDS."
  }
  structure(model, class = "saved_bart")
}

described <- function(value) {
  if (is.factor(value)) return(list(codes = as.integer(value), levels = levels(value)))
  if (is.data.frame(value)) value <- as.matrix(value)
  names <- colnames(value)
  if (is.matrix(value) && length(names) && !anyDuplicated(names) && all(nzchar(names))) list(values = value, columns = names) else value
}

saved_fields <- function(model) {
  if (inherits(model, "saved_bart")) {
    trees <- c(if (!is.null(model$fit[["fit"]])) model$fit$fit$control@n.trees, 75)[1]
    return(list(kind = "bart", fields = c(lapply(unclass(model)[c("X", "y", "offset", "shape")], described), n_trees = trees)))
  }
  forest <- unclass(first_forest(model))
  wanted <- !startsWith(names(forest), "_") | names(forest) %in% c("_num_trees", "_ci_group_size")
  unused <- c("predictions", "variance.estimates", "debiased.error", "excess.error", "tuning.output")
  list(kind = class(model)[1], fields = lapply(forest[wanted & !names(forest) %in% unused], described))
}
