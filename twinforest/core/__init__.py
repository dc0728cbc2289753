"""Checked input, results, departures and the engines' protocols. No estimator lives here."""
