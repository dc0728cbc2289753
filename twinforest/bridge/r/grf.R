# Fitting grf's forests, and questions to a fit. Row and column numbers arrive counted from 1.

# The option holds only while `work` is evaluated, even if that fails.
with_seeds <- function(legacy_seed, work) {
  before <- options(grf.legacy.seed = legacy_seed)
  on.exit(options(before))
  work
}

forest_fit <- function(maker, arguments, legacy_seed = FALSE) {
  if (maker == "probability_forest") {
    # A call from a file of format 1 has no levels, since it had rows of every class.
    arguments$Y <- factor(arguments$Y, sort(union(arguments[["levels"]], arguments$Y)))
    arguments[["levels"]] <- NULL
  }
  if (maker == "multi_arm_causal_forest") arguments$W <- factor(arguments$W)
  with_seeds(legacy_seed, invoke(paste0("grf::", maker), arguments))
}

merge_models <- function(parts) grf::merge_forests(unname(mget(parts, envir = models)))

first_forest <- function(model) if (inherits(model, "boosted_regression_forest")) model$forests[[1]] else model

forest_extras <- function(model) {
  model <- unclass(first_forest(model))
  extras <- list(y_hat = model[["Y.hat"]], w_hat = model[["W.hat"]], z_hat = model[["Z.hat"]])
  if (!is.null(tuning <- model[["tuning.output"]])) {
    snake <- function(values) setNames(as.list(values), chartr(".", "_", names(values)))
    grid <- if (is.matrix(tuning$grid)) snake(as.data.frame(tuning$grid))
    extras$tuning <- list(status = tuning$status, params = snake(unlist(tuning$params)), error = c(tuning$error, NA)[1], grid = grid)
  }
  Filter(Negate(is.null), extras)
}

forest_predictions <- function(model, newdata, ...) {
  found <- as.list(predict(model, newdata, ...))
  found <- found[intersect(c("predictions", "variance.estimates"), names(found))]
  if (!length(found$predictions)) stop("grf returned no predictions. It cannot tune ll_lambda if a row is never out of bag.")
  # Arrays of contrasts by outcomes become matrices, with the contrasts varying fastest.
  lapply(found, function(values) if (length(dim(values)) > 2) matrix(values, nrow(values)) else values)
}

forest_errors <- function(model) {
  # The regression forest's method gives the errors of a local linear forest's trees.
  if (inherits(model, "ll_regression_forest")) class(model) <- c("regression_forest", "grf")
  # Some kinds keep only the debiased error, so the out-of-bag pass is made again.
  if (inherits(model, "instrumental_forest")) model$predictions <- NULL
  as.list(predict(model))[c("debiased.error", "excess.error")]
}

forest_step_errors <- function(model) unlist(model$error)

forest_splits <- function(model, ...) grf::split_frequencies(first_forest(model), ...)

forest_importance <- function(model, ...) c(grf::variable_importance(model, ...))

forest_weights <- function(model, newdata) {
  weights <- grf::get_forest_weights(model, newdata)
  list(x = weights@x, i = weights@i, p = weights@p)
}

forest_tree <- function(model, index) {
  tree <- grf::get_tree(model, index)
  field <- function(name, in_a_leaf) sapply(tree$nodes, function(node) if (node$is_leaf) in_a_leaf else node[[name]])
  samples <- lapply(tree$nodes, function(node) node[["samples"]])
  list(
    column = field("split_variable", 0) - 1, value = field("split_value", NaN),
    missing_left = field("send_missing_left", FALSE), left = field("left_child", 0) - 1,
    right = field("right_child", 0) - 1, size = lengths(samples), members = unlist(samples) - 1,
    drawn = tree$drawn_samples - 1
  )
}

forest_leaf_nodes <- function(model, index, X) grf::get_leaf_node(grf::get_tree(model, index), X)

forest_scores <- function(model, legacy_seed, ...) {
  scores <- with_seeds(legacy_seed, grf::get_scores(model, ...))
  if (length(dim(scores)) > 2) matrix(scores, nrow(scores)) else scores
}

forest_average <- function(model, legacy_seed, ...) {
  found <- with_seeds(legacy_seed, grf::average_treatment_effect(model, ...))
  rbind(found[["estimate"]], found[["std.err"]])
}

forest_projection <- function(model, A, legacy_seed, ...) {
  if (!is.null(A)) colnames(A) <- paste0("A", seq_len(ncol(A)))
  found <- with_seeds(legacy_seed, grf::best_linear_projection(model, A, ...))
  list(table = matrix(found, ncol = 4), kept = as.double(sub("A", "", rownames(found)[-1])))
}

forest_calibration <- function(model, ...) matrix(grf::test_calibration(model, ...), ncol = 4)

# `start` is a seed or the state of a stream. Each result is rules x (the effect, then the curve).
ranking_by <- function(method, start, ...) {
  if (length(start) == 1) set.seed(start) else use_stream(start)
  found <- method(...)
  with_curve <- function(name) cbind(found[[name]], matrix(found$TOC[[name]], length(found[[name]]), byrow = TRUE))
  list(estimate = with_curve("estimate"), std.err = with_curve("std.err"), stream = stream_state())
}

forest_ranking <- function(model, start, legacy_seed, ...) {
  with_seeds(legacy_seed, ranking_by(grf::rank_average_treatment_effect, start, forest = model, ...))
}

scores_ranking <- function(start, ...) ranking_by(grf::rank_average_treatment_effect.fit, start, ...)
