"""The forests as users see them: settings, checks and methods. `native` and `bridge` supply the numbers."""
