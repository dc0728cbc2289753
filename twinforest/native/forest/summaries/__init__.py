"""Leaf summaries: what a leaf stores, and the estimate that averaged leaves give."""
