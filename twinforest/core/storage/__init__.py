"""Saving and loading fitted estimators. docs/saving.md describes the format."""
