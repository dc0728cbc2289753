"""Proving that a Python script gives what an R script gives."""
