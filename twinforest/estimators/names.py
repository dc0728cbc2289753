"""The names by which the command line and study files choose a treatment-effect estimator."""

METHODS = {
    "forest": "CausalForest",
    "bart": "CausalBart",
    "bcf": "BayesianCausalForest",
    "double-sample": "DoubleSampleForest",
    "propensity": "PropensityForest",
    "knn": "CausalKNN",
    "partially-linear": "PartiallyLinear",
}
