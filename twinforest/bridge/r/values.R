# R's values to and from the form that the worker carries. to_r.py describes it.

untagged <- function(tagged) {
  values <- tagged$values
  if (is.double(values) && anyNA(values)) values[is.na(values)] <- NA
  value <- switch(tagged$type,
    "NULL" = return(NULL),
    list = unname(lapply(values, untagged)),
    character = {
      texts <- readBin(values, "character", length(tagged$gaps))
      Encoding(texts) <- "UTF-8"
      replace(texts, tagged$gaps == 1, NA)
    },
    complex = complex(real = values[seq_along(values) %% 2 == 1], imaginary = values[seq_along(values) %% 2 == 0]),
    as.vector(values, tagged$type)
  )
  if (length(tagged$attributes)) attributes(value) <- lapply(tagged$attributes, untagged)
  value
}

# `name` is how an error refers to the value.
tagged <- function(value, name = "The result") {
  if (is.null(value)) return(list(type = "NULL"))
  if (is.language(value)) value <- vapply(if (is.expression(value)) value else list(value), deparse1, "")
  if (inherits(value, "POSIXlt")) value <- as.POSIXct(value)
  # These keep their digits in lists, and in the bits of doubles.
  if (inherits(value, c("numeric_version", "integer64"))) value <- as.character(value)
  if (!is.atomic(value) && !is.list(value)) {
    stop(name, " is of the class ", class(value)[1], ", which has no counterpart in Python. Return the parts that you need.")
  }
  kept <- attributes(value)[intersect(c("names", "dim", "dimnames", "levels", "class", "units"), names(attributes(value)))]
  if (inherits(value, "POSIXct")) kept$tzone <- zone_of(value)
  if (is.data.frame(value)) {
    kept$rows <- nrow(value)
    if (.row_names_info(value) > 0) kept$row.names <- attr(value, "row.names")
  }
  bare <- if (is.pairlist(value)) as.list(value) else unclass(value)
  values <- switch(typeof(bare),
    list = {
      labels <- if (is.null(names(bare))) seq_along(bare) else dQuote(names(bare), FALSE)
      lapply(seq_along(bare), function(place) tagged(bare[[place]], paste0(name, "[[", labels[place], "]]")))
    },
    character = writeBin(enc2utf8(as.vector(bare)), raw(), useBytes = TRUE),
    complex = c(rbind(Re(c(bare)), Im(c(bare)))),
    raw = as.vector(bare),
    as.double(bare)
  )
  found <- list(type = typeof(bare), values = values)
  if (is.character(bare)) found$gaps <- which(is.na(as.vector(bare)))
  if (length(kept)) found$attributes <- lapply(kept, tagged)
  found
}

# The zone in which R shows the times, under a name that Python knows too.
zone_of <- function(times) {
  zone <- c(attr(times, "tzone"), "")[1]
  if (!nzchar(zone)) zone <- suppressWarnings(Sys.timezone())
  if (zone %in% c("GMT", "UTC") || zone %in% OlsonNames()) zone else "UTC"
}
