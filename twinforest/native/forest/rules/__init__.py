"""Split rules: which splits are allowed, and their gain. Each implements the rule steps of `statistics`."""
