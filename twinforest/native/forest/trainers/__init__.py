"""A trainer for each forest: it fits the nuisances, and chooses how to relabel, how to split and how to predict."""
