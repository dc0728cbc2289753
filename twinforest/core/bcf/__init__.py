"""What the Bayesian causal forest's sampler is given."""
