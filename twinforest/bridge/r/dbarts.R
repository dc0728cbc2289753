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
bart_fit <- function(X, y, weights, offset, k, chi, proposal.probs, start, stream, s, left_to_r = NULL, clusters = NULL, prior = NULL) {
  X <- with_names(X)
  if (!is.null(stream)) use_stream(stream)
  k <- k_prior(k, chi)
  given <- c(s[names(s) != "seed"], list(
    k = k, proposal_probs = unlist(proposal.probs), keep_trees = TRUE, verbose = FALSE,
    seed = if (!is.null(s$seed)) as.integer(s$seed), weights = if (!is.null(weights)) quote(weights),
    offset = if (any(offset != 0)) quote(offset), combinechains = if (start != "prior") FALSE
  ))
  given <- Filter(Negate(is.null), given[!names(given) %in% left_to_r])
  renamed <- names(given) %in% names(bart_names)
  names(given)[renamed] <- sapply(bart_names[names(given)[renamed]], `[`, if (start == "prior") 1 else 2)
  sampler <- if (start == "prior") quote(dbarts::bart2) else quote(dbarts::bart)
  if (is.null(clusters)) {
    fit <- eval(as.call(c(sampler, quote(X), quote(y), given)))
    chains <- fit$fit$control@n.chains
  } else {
    given <- c(given[setdiff(names(given), c("proposal.probs", "n.chains", "n.threads", "seed"))], prior = as.name(prior))
    call <- as.call(c(quote(dbarts::rbart_vi), quote(X), quote(y), group.by = quote(clusters), n.chains = 1L, n.threads = 1L, given))
    fit <- intercept_chains(call, environment(), s$seed, chains <- s$n_chains)
  }
  list(
    fit = fit, X = X, offset = offset, probit = all(y %in% 0:1), k = k,
    shape = c(chains, length(fit$varcount) / ncol(X) / chains), stream = stream_state()
  )
}

# rbart_vi's chains, run one by one with the seeds that it gives them. On several threads it would start other processes.
intercept_chains <- function(call, frame, seed, num_chains) {
  if (!is.null(seed)) set.seed(seed)
  seeds <- if (!is.null(seed) && num_chains > 1) sample.int(.Machine$integer.max, num_chains)
  left <- stream_state()
  fits <- lapply(seq_len(num_chains), function(chain) {
    if (!is.null(seeds)) set.seed(seeds[chain])
    eval(call, frame)
  })
  if (!is.null(seeds)) use_stream(left)
  # One row for each chain, so that chains vary fastest.
  stacked <- function(name, read = identity) if (!is.null(fits[[1]][[name]])) do.call(rbind, lapply(fits, function(fit) c(read(fit[[name]]))))
  c(
    sapply(c("sigma", "k", "tau", "ranef", "yhat.train"), stacked, simplify = FALSE),
    list(varcount = stacked("varcount", t), sigest = fits[[1]]$sigest, samplers = lapply(fits, function(fit) fit$fit[[1]]))
  )
}

bart_scalars <- function(model) {
  fit <- model$fit
  # A fit that has turned to NaN shows it in sigma, or else in the fitted values.
  sigma <- if (model$probit) 1 + 0 * mean(fit$yhat.train) else fit$sigma
  list(
    sigma = array(sigma, model$shape), k = array(if (is.null(fit[["k"]])) model$k else fit[["k"]], model$shape),
    sigest = if (model$probit) 1 else fit$sigest, stream = model$stream,
    tau = if (!is.null(fit[["tau"]])) array(fit[["tau"]], model$shape),
    ranef = if (!is.null(fit[["tau"]])) array(fit$ranef, c(model$shape, length(fit$ranef) / prod(model$shape)))
  )
}

bart_splits <- function(model) array(model$fit$varcount, c(model$shape, ncol(model$X)))

# draws x rows, with chains varying fastest.
bart_latent <- function(model, X, offset, rows) {
  if (!is.null(rows)) return(matrix(model$fit$yhat.train, prod(model$shape))[, rows, drop = FALSE])
  if (!is.null(model$no_trees)) stop(model$no_trees)
  colnames(X) <- colnames(model$X)
  fits <- if (is.null(model$fit[["samplers"]])) {
    predict(model$fit, X, type = "bart", combineChains = FALSE, n.threads = 1L)
  } else {
    do.call(rbind, lapply(model$fit$samplers, function(sampler) c(t(sampler$predict(X)))))
  }
  sweep(matrix(fits, ncol = nrow(X)), 2, offset, "+")
}

# A query has the fields of Python's Query, with positions from 1. A row of cluster 0 has its intercept integrated out.
bart_quantity <- function(model, query) {
  if (query$quantity == "effect") {
    in_arm <- function(arm) {
      query$X[, query$treatment] <- arm
      bart_quantity(model, modifyList(query, list(quantity = "mean", rows = NULL)))
    }
    return(in_arm(1) - in_arm(0))
  }
  latent <- bart_latent(model, query$X, query$offset, query[["rows"]])
  as_chance <- query$quantity == "mean" && model$probit
  if (!is.null(clusters <- query[["clusters"]])) {
    latent <- latent + cbind(0, matrix(query$intercepts, nrow(latent)))[, clusters + 1, drop = FALSE]
    if (as_chance) latent[, clusters == 0] <- latent[, clusters == 0] / sqrt(1 + c(model$fit$tau)^2)
  }
  if (as_chance) array(pnorm(latent), dim(latent)) else latent
}

bart_draws <- function(model, query) array(bart_quantity(model, query), c(model$shape, nrow(query$X)))

# Reads the rows in blocks, so that all draws of all rows are never held at once.
bart_blocks <- function(model, query, read) {
  lapply(split(seq_len(nrow(query$X)), (seq_len(nrow(query$X)) - 1) %/% 2000), function(at) {
    part <- list(X = query$X[at, , drop = FALSE], offset = query$offset[at], rows = query[["rows"]][at], clusters = query[["clusters"]][at])
    read(bart_quantity(model, modifyList(query, part)), at)
  })
}

bart_means <- function(model, query) unlist(bart_blocks(model, query, function(block, at) colMeans(block)), use.names = FALSE)

# The columns of Python's Nodes, for samplers whose chains follow one another.
tree_nodes <- function(samplers) {
  do.call(rbind, lapply(seq_along(samplers), function(place) {
    nodes <- samplers[[place]]$getTrees()
    from_zero <- function(name) if (is.null(nodes[[name]])) 0 else nodes[[name]] - 1
    cbind(place - 1 + from_zero("chain"), from_zero("sample"), nodes$tree - 1, nodes$n, pmax(nodes$var - 1, -1), nodes$value)
  }))
}

bart_nodes <- function(model) {
  if (!is.null(model$no_trees)) stop(model$no_trees)
  tree_nodes(if (is.null(model$fit[["samplers"]])) list(model$fit$fit) else model$fit$samplers)
}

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

bart_summaries <- function(model, query, level, predictive) {
  summarise <- function(draws) {
    if (predictive) predictive_summary(draws, level, c(model$fit$sigma)) else credible_summary(draws, level)
  }
  do.call(rbind, bart_blocks(model, query, function(block, at) t(apply(block, 2, summarise))))
}

bart_average <- function(model, query, level, weights) {
  weighted_sums <- function(block, at) rowSums(sweep(block, 2, weights[at], "*"))
  draws <- Reduce(`+`, bart_blocks(model, query, weighted_sums)) / sum(weights)
  list(draws = array(draws, model$shape), summary = credible_summary(draws, level))
}
