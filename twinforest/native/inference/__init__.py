"""Averages and regressions computed from a fit's outputs, in plain numpy."""
