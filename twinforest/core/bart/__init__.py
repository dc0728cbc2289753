"""BART as users see it: settings, checks and methods. `native` and `bridge` supply the numbers."""
