"""The kinds of forest. Each chooses a labelling, a split rule and a leaf summary, and fits its nuisances."""
