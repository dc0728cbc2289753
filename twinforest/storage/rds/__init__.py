"""Reading the forests that R has saved."""
