"""Gauges: how the survey approximates a rule's gain. A rule without one has all its candidates searched."""
