"""The simulated data of grf, drawn from R's stream in R's order of operations."""
