# R's global random stream, in the form of RRandom's state.

# R keeps the generator's kind and position before the words, which it reads as signed.
use_stream <- function(state) {
  words <- state[1:624]
  words <- suppressWarnings(as.integer(ifelse(words >= 2^31, words - 2^32, words)))
  assign(".Random.seed", c(10403L, as.integer(state[625]), words), envir = globalenv())
}

stream_state <- function() {
  state <- as.double(get(".Random.seed", envir = globalenv()))
  state[is.na(state)] <- -2^31
  c(state[3:626] %% 2^32, state[2])
}

draw_from_stream <- function(state, name, arguments) {
  use_stream(state)
  list(values = invoke(name, arguments), stream = stream_state())
}
