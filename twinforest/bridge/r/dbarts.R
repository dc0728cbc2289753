# Fitting dbarts, and questions to the fit.

# Each of our settings, with its names in bart2 and in bart.
bart_names <- list(
  n_trees = c("n.trees", "ntree"), n_burn = c("n.burn", "nskip"), n_samples = c("n.samples", "ndpost"),
  n_chains = c("n.chains", "nchain"), n_thin = c("n.thin", "keepevery"), n_threads = c("n.threads", "nthread"),
  n_cuts = c("n.cuts", "numcut"), use_quantiles = c("useQuantiles", "usequants"),
  split_probs = c("split.probs", "splitprobs"), proposal_probs = c("proposal.probs", "proposalprobs"),
  offset = c("offset", "binaryOffset"), keep_trees = c("keepTrees", "keeptrees")
)

# `left_to_r` names the settings in `s` for which dbarts is to use its own defaults.
bart_fit <- function(X, y, weights, offset, k, chi, proposal.probs, start, stream, s, left_to_r = NULL) {
  colnames(X) <- paste0("x", seq_len(ncol(X)))
  if (!is.null(stream)) use_stream(stream)
  # dbarts reads the priors from the expression, so they go into the call as values.
  if (!is.null(chi)) k <- call("chi", chi[1], chi[2])
  given <- c(s[names(s) != "seed"], list(
    k = k, proposal_probs = unlist(proposal.probs), keep_trees = TRUE, verbose = FALSE,
    seed = if (!is.null(s$seed)) as.integer(s$seed), weights = if (!is.null(weights)) quote(weights),
    offset = if (any(offset != 0)) quote(offset), combinechains = if (start != "prior") FALSE
  ))
  given <- Filter(Negate(is.null), given[!names(given) %in% left_to_r])
  renamed <- names(given) %in% names(bart_names)
  names(given)[renamed] <- sapply(bart_names[names(given)[renamed]], `[`, if (start == "prior") 1 else 2)
  sampler <- if (start == "prior") quote(dbarts::bart2) else quote(dbarts::bart)
  fit <- eval(as.call(c(sampler, quote(X), quote(y), given)))
  chains <- fit$fit$control@n.chains
  list(
    fit = fit, X = X, offset = offset, probit = all(y %in% 0:1), k = k,
    shape = c(chains, length(fit$varcount) / ncol(X) / chains), stream = if (!is.null(stream)) stream_state()
  )
}

bart_scalars <- function(model) {
  fit <- model$fit
  # A fit that has turned to NaN shows it in sigma, or else in the fitted values.
  sigma <- if (model$probit) 1 + 0 * mean(fit$yhat.train) else fit$sigma
  list(
    sigma = array(sigma, model$shape), k = array(if (is.null(fit[["k"]])) model$k else fit[["k"]], model$shape),
    sigest = if (model$probit) 1 else fit$sigest, stream = model$stream
  )
}

bart_splits <- function(model) array(model$fit$varcount, c(model$shape, ncol(model$X)))

# draws x rows, with chains varying fastest.
bart_latent <- function(model, X, offset, rows) {
  if (!is.null(rows)) return(matrix(model$fit$yhat.train, prod(model$shape))[, rows, drop = FALSE])
  if (!is.null(model$no_trees)) stop(model$no_trees)
  colnames(X) <- colnames(model$X)
  fits <- matrix(predict(model$fit, X, type = "bart", combineChains = FALSE, n.threads = 1L), ncol = nrow(X))
  sweep(fits, 2, offset, "+")
}

bart_quantity <- function(model, X, offset, quantity, rows) {
  if (quantity == "effect") {
    in_arm <- function(arm) {
      X[, ncol(X)] <- arm
      bart_quantity(model, X, offset, "mean", NULL)
    }
    return(in_arm(1) - in_arm(0))
  }
  latent <- bart_latent(model, X, offset, rows)
  if (quantity == "mean" && model$probit) array(pnorm(latent), dim(latent)) else latent
}

bart_draws <- function(model, X, ...) array(bart_quantity(model, X, ...), c(model$shape, nrow(X)))

# Reads the rows in blocks, so that all draws of all rows are never held at once.
bart_blocks <- function(model, X, offset, quantity, rows, read) {
  blocks <- split(seq_len(nrow(X)), (seq_len(nrow(X)) - 1) %/% 2000)
  lapply(blocks, function(at) read(bart_quantity(model, X[at, , drop = FALSE], offset[at], quantity, rows[at]), at))
}

bart_means <- function(model, ...) unlist(bart_blocks(model, ..., read = function(block, at) colMeans(block)), use.names = FALSE)

credible_summary <- function(draws, level) {
  c(mean(draws), if (length(draws) > 1) sd(draws) else 0, quantile(draws, c(1 - level, 1 + level) / 2))
}

predictive_summary <- function(draws, level, sigma) {
  centre <- mean(draws)
  spread <- sqrt(mean((draws - centre)^2) + mean(sigma^2))
  limit <- function(share) {
    excess <- function(z) mean(pnorm(z * spread, draws - centre, sigma)) - share
    centre + spread * uniroot(excess, c(-5, 5), extendInt = "upX", tol = 1e-12)$root
  }
  c(centre, spread, limit((1 - level) / 2), limit((1 + level) / 2))
}

bart_summaries <- function(model, level, predictive, ...) {
  summarise <- function(draws) {
    if (predictive) predictive_summary(draws, level, c(model$fit$sigma)) else credible_summary(draws, level)
  }
  do.call(rbind, bart_blocks(model, ..., read = function(block, at) t(apply(block, 2, summarise))))
}

bart_average <- function(model, X, level, weights, ...) {
  weighted_sums <- function(block, at) rowSums(sweep(block, 2, weights[at], "*"))
  draws <- Reduce(`+`, bart_blocks(model, X, ..., read = weighted_sums)) / sum(weights)
  list(draws = array(draws, model$shape), summary = credible_summary(draws, level))
}
