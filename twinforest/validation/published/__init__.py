"""Reproducing Catelijn (2021), which repeats the simulations of Wager & Athey (2018) and adds BART."""
