"""Whether two implementations agree: with the same seed, within seed noise, or over a study."""
