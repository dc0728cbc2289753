"""Prediction strategies, which say what a leaf stores and what averaged leaves estimate, and the passes they use."""
