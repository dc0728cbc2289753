# dbarts' hand-stepped sampler, and its cross-validation.

# Text is the one form of a hyperprior that all of dbarts' functions take.
k_prior <- function(k, chi) if (is.null(chi)) k else sprintf("chi(%.17g, %.17g)", chi[1], chi[2])

sampler_control <- function(s, ...) {
  named <- list(
    n.trees = s$n_trees, n.chains = s$n_chains, n.threads = s$n_threads, n.thin = s$n_thin, n.cuts = s$n_cuts,
    rngSeed = s$seed
  )
  given <- c(lapply(Filter(Negate(is.null), named), as.integer), useQuantiles = s$use_quantiles, updateState = FALSE, ...)
  do.call(dbarts::dbartsControl, given)
}

with_names <- function(X) structure(X, dimnames = list(NULL, paste0("x", seq_len(ncol(X)))))

# The sampler after `steps`, each of which is an argument of sampler_step.
sampler_start <- function(X, y, weights, offset, k, chi, proposal.probs, keep_trees, fixed_sigma, s, steps) {
  X <- with_names(X)
  given <- Filter(Negate(is.null), list(
    weights = if (!is.null(weights)) quote(weights), offset = if (any(offset != 0)) quote(offset),
    n.samples = as.integer(s$n_samples), sigma = s$sigest, proposal.probs = unlist(proposal.probs),
    tree.prior = as.call(c(quote(cgm), s$power, s$base, if (!is.null(s$split_probs)) list(s$split_probs))),
    node.prior = call("normal", k_prior(k, chi)),
    resid.prior = if (fixed_sigma) quote(fixed()) else call("chisq", s$sigdf, s$sigquant),
    control = sampler_control(s, keepTrees = keep_trees)
  ))
  model <- new.env()
  model$sampler <- eval(as.call(c(quote(dbarts::dbarts), quote(X), quote(y), given)))
  model$num_kept <- 0
  # A single chain draws from R's global stream, which other calls use between two steps.
  if (!is.null(s$seed)) model$stream <- stream_state()
  for (step in steps) sampler_step(model, step)
  model
}

# Any draws come back with the stream as they left it.
sampler_step <- function(model, step) {
  use_stream(if (is.null(step$stream)) model$stream else step$stream)
  value <- do.call(sampler_actions[[step$action]], c(list(model$sampler), step[setdiff(names(step), c("action", "stream"))]))
  if (step$action == "run") model$num_kept <- model$num_kept + max(step$n_samples, step$n_burn > 0)
  model$stream <- stream_state()
  list(value = if (step$action %in% c("run", "set_predictor")) value, stream = model$stream)
}

# dbarts indexes by row, draw and chain, and we the other way round.
chains_first <- function(values, sampler, num_draws) {
  num_chains <- sampler$control@n.chains
  if (length(values)) aperm(array(values, c(length(values) / num_draws / num_chains, num_draws, num_chains)))
}

sampler_actions <- list(
  run = function(sampler, n_burn, n_samples, test) {
    if (!is.null(test) || !is.null(sampler$data@x.test)) sampler$setTestPredictor(if (!is.null(test)) with_names(test))
    if (n_burn + n_samples > 0) lapply(sampler$run(as.integer(n_burn), as.integer(n_samples)), chains_first, sampler, n_samples)
  },
  set_response = function(sampler, y) sampler$setResponse(y),
  set_offset = function(sampler, offset, update_scale) sampler$setOffset(offset, update_scale),
  set_weights = function(sampler, weights) sampler$setWeights(weights),
  set_sigma = function(sampler, sigma) sampler$setSigma(sigma),
  set_model = function(sampler, k, chi, s) {
    model <- sampler$model
    model@tree.prior@power <- s$power
    model@tree.prior@base <- s$base
    prior_class <- function(name) methods::getClass(name, where = asNamespace("dbarts"))
    model@node.hyperprior <- if (is.null(chi)) {
      methods::new(prior_class("dbartsFixedHyperprior"), k = k)
    } else {
      methods::new(prior_class("dbartsChiHyperprior"), degreesOfFreedom = chi[1], scale = chi[2])
    }
    if (methods::.hasSlot(model@resid.prior, "df")) model@resid.prior <- methods::initialize(model@resid.prior, df = s$sigdf, quantile = s$sigquant)
    sampler$setModel(model)
  },
  set_predictor = function(sampler, X, columns, force_update, update_cut_points) {
    is_made <- if (length(columns) == ncol(X)) {
      sampler$setPredictor(with_names(X), forceUpdate = force_update, updateCutPoints = update_cut_points)
    } else {
      sampler$setPredictor(X[, columns], columns, force_update, update_cut_points)
    }
    force_update || is_made
  },
  set_data = function(sampler, X, y, weights, offset) {
    X <- with_names(X)
    data <- if (is.null(weights)) dbarts::dbartsData(X, y, offset = offset) else dbarts::dbartsData(X, y, weights = weights, offset = offset)
    sampler$setData(data)
  },
  sample_trees_from_prior = function(sampler) sampler$sampleTreesFromPrior(),
  sample_node_parameters_from_prior = function(sampler) sampler$sampleNodeParametersFromPrior()
)

sampler_latents <- function(model) t(matrix(model$sampler$getLatents(), ncol = model$sampler$control@n.chains))
sampler_sigmas <- function(model) model$sampler$getSigmas()
sampler_squared_residuals <- function(model) model$sampler$getSumsOfSquaredResiduals()

# How many draws dbarts holds, and how many of those are filled.
sampler_slots <- function(model) {
  control <- model$sampler$control
  if (!control@keepTrees) return(c(1, 1))
  if (!model$num_kept) stop("With keep_trees, dbarts shows no trees until a run has kept some.")
  c(control@n.samples, min(control@n.samples, model$num_kept))
}

sampler_predict <- function(model, X) {
  sampler <- model$sampler
  if (!sampler$control@keepTrees && sampler$control@n.chains > 1) {
    stop("dbarts can crash when it predicts from several chains without keep_trees. Use test rows.")
  }
  slots <- sampler_slots(model)
  chains_first(sampler$predict(with_names(X), NULL, 1L), sampler, slots[1])[, seq_len(slots[2]), , drop = FALSE]
}

sampler_nodes <- function(model) {
  nodes <- tree_nodes(list(model$sampler))
  nodes[nodes[, 2] < sampler_slots(model)[2], , drop = FALSE]
}

# One value for each cell and replication, in the order in which they ran. The grid's k must fall.
cross_validate <- function(X, y, weights, grid, chi, plan, stream, s) {
  X <- with_names(X)
  # On several threads xbart fails if R has no stream yet.
  if (is.null(stream)) set.seed(s$seed) else use_stream(stream)
  given <- Filter(Negate(is.null), c(plan, list(
    n.trees = grid$n_trees, k = k_prior(grid$k, chi), power = grid$power, base = grid$base,
    weights = if (!is.null(weights)) quote(weights), n.samples = s$n_samples, sigma = s$sigest, seed = s$seed,
    resid.prior = if (!all(y %in% 0:1)) call("chisq", s$sigdf, s$sigquant), control = sampler_control(s[c("n_cuts", "use_quantiles")])
  )))
  losses <- eval(as.call(c(quote(dbarts::xbart), quote(X), quote(y), given)))
  list(losses = c(losses), stream = if (!is.null(stream)) stream_state())
}
