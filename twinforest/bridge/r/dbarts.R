# Fitting dbarts, and questions to the fit.

bart_fit <- function(X, y, weights, offset, k, chi, proposal.probs, start, stream, s) {
  colnames(X) <- paste0("x", seq_len(ncol(X)))
  if (!is.null(stream)) use_stream(stream)
  # dbarts reads the priors from the expression, so they go into the call as values.
  if (!is.null(chi)) k <- call("chi", chi[1], chi[2])
  shared <- list(
    quote(X), quote(y), sigest = if (is.null(s$sigest)) NA_real_ else s$sigest, sigdf = s$sigdf,
    sigquant = s$sigquant, k = k, power = s$power, base = s$base, verbose = FALSE,
    seed = if (is.null(s$seed)) NA_integer_ else as.integer(s$seed)
  )
  if (!is.null(weights)) shared$weights <- quote(weights)
  has_offset <- any(offset != 0)
  own <- if (start == "prior") {
    list(
      n.trees = s$n_trees, n.burn = s$n_burn, n.samples = s$n_samples, n.chains = s$n_chains, n.thin = s$n_thin,
      n.threads = s$n_threads, n.cuts = s$n_cuts, useQuantiles = s$use_quantiles, split.probs = s$split_probs,
      proposal.probs = unlist(proposal.probs), keepTrees = TRUE, offset = if (has_offset) quote(offset)
    )
  } else {
    list(
      ntree = s$n_trees, nskip = s$n_burn, ndpost = s$n_samples, nchain = s$n_chains, keepevery = s$n_thin,
      nthread = s$n_threads, numcut = s$n_cuts, usequants = s$use_quantiles, splitprobs = s$split_probs,
      proposalprobs = unlist(proposal.probs), keeptrees = TRUE, combinechains = FALSE,
      binaryOffset = if (has_offset) quote(offset)
    )
  }
  sampler <- if (start == "prior") quote(dbarts::bart2) else quote(dbarts::bart)
  fit <- eval(as.call(c(sampler, shared, Filter(Negate(is.null), own))))
  list(
    fit = fit, X = X, offset = offset, probit = all(y %in% 0:1), k = k,
    shape = c(s$n_chains, s$n_samples %/% s$n_thin), stream = if (!is.null(stream)) stream_state()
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
