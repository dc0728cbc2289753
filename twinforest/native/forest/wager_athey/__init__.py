"""The forests of Wager & Athey (2018): a mean of trees, each on its own subsample, with jackknife variances."""
