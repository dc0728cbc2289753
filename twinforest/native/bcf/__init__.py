"""The Bayesian causal forest of soft trees. docs/bcf.md states the model."""
