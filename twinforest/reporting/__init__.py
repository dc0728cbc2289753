"""Showing results: summaries, figures and HTML pages."""
