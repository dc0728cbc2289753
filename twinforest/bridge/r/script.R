# Running a user's script one statement at a time, and noting what each one changes.

# Returns the steps that changed a variable or drew random numbers, or else the failure and its line.
# A statement in a loop is noted in its first `most_rounds` rounds, and again when the outermost loop has ended.
trace_script <- function(lines, path, most_rounds) {
  trace <- list2env(list(
    in_loops = list(), steps = list(), noted = list(), clock = 0, noted_at = 0, current = list(line = 0),
    loop_variables = character(), is_seeded = FALSE, most_rounds = most_rounds
  ))
  set.seed(NULL)
  # The script runs as under Rscript, but its plots go nowhere.
  options(device = function(...) grDevices::pdf(NULL))
  finish <- function(save, status = 0, ...) {
    if (status) stop("The script quit with status ", status, ".") else invokeRestart("finish")
  }
  arguments <- function(trailingOnly = FALSE) if (trailingOnly) character() else c("R", paste0("--file=", path))
  attach(list(quit = finish, q = finish, commandArgs = arguments), name = "twinforest", warn.conflicts = FALSE)
  failed <- tryCatch(
    withRestarts(
      {
        script <- parse(text = lines, srcfile = srcfilecopy("line", lines), keep.source = TRUE)
        for (place in seq_along(script)) {
          eval(instrumented(trace, script[[place]], attr(script, "srcref")[[place]][1], FALSE), globalenv())
        }
      },
      finish = function() {
        trace$current$in_loop <- FALSE
        end_statement(trace, trace$current)
      }
    ),
    error = function(condition) c(failure(condition), line = trace$current$line)
  )
  if (is.list(failed) && !is.null(failed[["error"]])) return(list(failure = failed))
  list(steps = trace$steps, loop_variables = trace$loop_variables)
}

head_of <- function(code) if (is.call(code) && is.name(code[[1]])) as.character(code[[1]]) else ""

# Its names, and its texts, since those can name columns.
words_in <- function(code) {
  if (is.call(code)) return(c(character(), unlist(lapply(as.list(code), words_in), use.names = FALSE)))
  if (is.name(code) || is.character(code)) setdiff(as.character(code), c("", NA)) else character()
}

# The statement between two calls of ours, and likewise each statement in its body.
instrumented <- function(trace, code, line, in_loop) {
  head <- head_of(code)
  target <- if (head %in% c("<-", "=", "<<-")) code[[2]]
  # In d$x <- 1 and names(d) <- "x", the variable is the innermost first argument.
  root <- target
  while (is.call(root)) root <- root[[2]]
  is_whole <- !is.null(target) && !is.call(target)
  bodies <- switch(head, "{" = seq_along(code)[-1], "if" = seq_along(code)[-(1:2)], "for" = , "while" = , "repeat" = length(code))
  reads <- unique(words_in(if (is_whole) code[[3]] else if (length(bodies)) code[-bodies] else code))
  statement <- list2env(list(
    line = line, reads = reads, writes = as.character(root), in_loop = in_loop, is_block = head == "{" || length(bodies) > 0,
    replaces = is_whole && !as.character(root) %in% reads, rounds = 0, clock = 0
  ))
  if (in_loop) trace$in_loops <- c(trace$in_loops, statement)
  if (head == "for") trace$loop_variables <- c(trace$loop_variables, as.character(code[[2]]))
  places <- attr(code, "srcref")
  for (place in bodies) {
    own_line <- if (head == "{" && length(places)) places[[place]][1] else line
    code[place] <- list(instrumented(trace, code[[place]], own_line, in_loop || head %in% c("for", "while", "repeat")))
  }
  call("{", as.call(list(begin_statement, trace, statement)), code, as.call(list(end_statement, trace, statement)))
}

begin_statement <- function(trace, statement) {
  trace$current <- statement
  trace$stream <- .GlobalEnv$.Random.seed
}

end_statement <- function(trace, statement) {
  statement$clock <- trace$clock <- trace$clock + 1
  statement$rounds <- statement$rounds + 1
  if (!statement$in_loop) {
    note_changes(trace, statement, ls(globalenv()))
    trace$noted_at <- trace$clock
  } else if (statement$rounds <= trace$most_rounds && !statement$is_block) {
    note_changes(trace, statement, statement$writes)
  }
}

# The statement that last wrote a variable in the late rounds of the loop that has just ended, if any did.
late_writer <- function(trace, name) {
  writers <- Filter(function(each) identical(each$writes, name) && each$clock > trace$noted_at, trace$in_loops)
  if (length(writers)) writers[[which.max(vapply(writers, `[[`, 0, "clock"))]]
}

note_changes <- function(trace, statement, names) {
  reads <- with_functions(statement$reads)
  before <- trace$stream
  after <- globalenv()$.Random.seed
  sets_seed <- "set.seed" %in% reads && !identical(before, after)
  trace$is_seeded <- trace$is_seeded || sets_seed
  changes <- list()
  for (name in intersect(names, ls(globalenv()))) {
    value <- globalenv()[[name]]
    # A data.table changes in place, so only a copy shows what it was.
    if (inherits(value, "data.table")) value <- as.data.frame(value)
    if (is.function(value) || (name %in% names(trace$noted) && identical(value, trace$noted[[name]]))) next
    change <- setNames(list(suppressWarnings(snapshot(value, trace$noted[[name]]))), name)
    # A method of the fit may have drawn numbers.
    if (!is.null(after)) assign(".Random.seed", after, globalenv())
    trace$noted[name] <- list(value)
    writer <- if (statement$is_block) late_writer(trace, name)
    if (is.null(writer)) changes <- c(changes, change) else add_step(trace, writer, change)
  }
  # Where a block ends, the stream has moved in the statements within it.
  stream <- if (!statement$is_block && !identical(before, after)) {
    list(before = stream_digest(before), after = stream_digest(after), is_seeded = trace$is_seeded, sets_seed = sets_seed)
  }
  if (length(changes) || !is.null(stream)) add_step(trace, statement, changes, stream)
}

add_step <- function(trace, statement, changes, stream = NULL) {
  trace$steps[[length(trace$steps) + 1]] <- list(
    clock = statement$clock, line = statement$line, reads = with_functions(statement$reads), changes = changes, stream = stream,
    replaces = if (statement$replaces) statement$writes else character()
  )
}

# The names, and all those in the script's own functions that they lead to.
with_functions <- function(names) {
  repeat {
    own <- Filter(is.function, mget(intersect(names, ls(globalenv())), globalenv()))
    wider <- union(names, unlist(lapply(own, function(each) words_in(body(each)))))
    if (length(wider) == length(names)) return(names)
    names <- wider
  }
}

# The position and two words, which trace.py takes from an RRandom too.
stream_digest <- function(seed) paste(sprintf("%.0f", as.double(seed[2:4]) %% 2^32), collapse = ":")

# What is compared of a value: itself, or its parts. A part that `earlier` had already is not sent again.
snapshot <- function(value, earlier = NULL) {
  is_too_long <- function(x) is.list(x) && length(x) > 10000
  is_plain <- function(x) !is_too_long(x) && (is.data.frame(x) || (is.list(x) && is.null(oldClass(x)) && is.null(dim(x))))
  parts_of <- function(x, before = NULL) {
    labels <- if (is.null(names(x))) character(length(x)) else make.unique(names(x))
    labels <- ifelse(nzchar(labels), labels, paste0("[[", seq_along(x), "]]"))
    is_same <- function(label) label %in% names(before) && identical(x[[match(label, labels)]], before[[label]])
    setNames(lapply(seq_along(x), function(j) if (is_same(labels[j])) list(kind = "same") else snapshot(x[[j]])), labels)
  }
  tryCatch(
    if (inherits(value, c("grf", "boosted_regression_forest"))) {
      list(kind = "forest", parts = parts_of(forest_results(value)), inputs = parts_of(forest_inputs(value)))
    } else if (inherits(value, c("bart", "rbart"))) {
      list(kind = "bart", parts = parts_of(bart_results(value)))
    } else if (inherits(value, "rank_average_treatment_effect")) {
      # The rest only labels the rules.
      snapshot(c(unclass(value)[c("estimate", "std.err")], list(TOC = value$TOC[c("estimate", "std.err", "q")])))
    } else if (is_too_long(value)) {
      list(kind = "other", description = "a list of over 10,000 parts")
    } else if (is_plain(value)) {
      list(kind = "list", parts = parts_of(value, if (is_plain(earlier)) earlier))
    } else if (is.list(value) && "coefficients" %in% names(value) && !is.matrix(value$coefficients)) {
      errors <- tryCatch(sqrt(diag(as.matrix(vcov(value)))), error = function(condition) NULL)
      list(kind = "regression", parts = parts_of(Filter(length, list(estimate = coef(value), std_error = errors))))
    } else if (is.list(value) && !inherits(value, c("POSIXlt", "numeric_version"))) {
      list(kind = "list", parts = parts_of(unclass(value)))
    } else if (inherits(value, "dbartsSampler")) {
      list(kind = "other", description = "a sampler")
    } else if (is.language(value)) {
      list(kind = "other", description = "code")
    } else {
      list(kind = "array", value = tagged(if (inherits(value, "Matrix")) as.matrix(value) else value))
    },
    error = function(condition) list(kind = "other", description = paste("of the class", class(value)[1]))
  )
}

forest_results <- function(forest) {
  predictions <- tryCatch(suppressWarnings(predict(forest)$predictions), error = function(condition) NULL)
  if (length(dim(predictions)) > 2) predictions <- matrix(predictions, nrow(predictions))
  nuisances <- if (!inherits(forest, "causal_survival_forest")) forest_extras(forest)
  Filter(length, c(nuisances[names(nuisances) != "tuning"], list(estimate = unname(predictions))))
}

# What may explain a difference in the results.
forest_inputs <- function(model) {
  forest <- unclass(first_forest(model))
  is_legacy <- isTRUE(getOption("grf.legacy.seed")) || utils::packageVersion("grf") < "2.4.0"
  weights <- if (length(forest[["sample.weights"]])) forest[["sample.weights"]] else 0
  data <- list(X = unname(as.matrix(forest[["X.orig"]])), y = forest[["Y.orig"]], w = forest[["W.orig"]], z = forest[["Z.orig"]])
  settings <- list(
    num_trees = forest[["_num_trees"]], ci_group_size = forest[["_ci_group_size"]], seed = trunc(as.double(forest[["seed"]])),
    has_clusters = length(forest[["clusters"]]) > 0, has_old_seeds = is_legacy, sample_weight = weights
  )
  Filter(length, c(Filter(is.numeric, data), settings, as.list(forest[["tunable.params"]])))
}

# Draws come with chains first, or one chain after another, and their means do not depend on which.
bart_results <- function(fit) {
  # rbart_vi lists the split counts of a single chain by column first.
  if (inherits(fit, "rbart") && length(fit[["fit"]]) == 1) fit$varcount <- t(fit$varcount)
  last_axis_means <- function(draws) if (length(draws)) colMeans(matrix(draws, ncol = tail(dim(draws), 1)))
  Filter(length, list(
    sigma = if (length(fit[["sigma"]])) mean(fit[["sigma"]]), split_counts = last_axis_means(fit[["varcount"]]),
    fitted = last_axis_means(fit[["yhat.train"]]), ranef = last_axis_means(fit[["ranef"]]),
    tau = if (length(fit[["tau"]])) mean(fit[["tau"]])
  ))
}
