"""From effects to decisions: the arithmetic and the results of analyses that any engine's scores can feed."""
