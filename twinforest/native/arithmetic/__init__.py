"""Arithmetic that gives the last bit that R gives on x86-64."""
