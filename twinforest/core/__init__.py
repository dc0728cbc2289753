"""What `native`, `bridge` and `validation` share: checked input, settings, results and departures."""
