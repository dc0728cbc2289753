"""Bayesian additive regression trees, spending random numbers exactly as dbarts does."""
