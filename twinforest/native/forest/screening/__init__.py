"""A quick, approximate look at all of a node's candidate covariates, eight at a time.

Which split wins can depend on the last bit of each gain, and grf's own arithmetic is slow. But most cuts are
nowhere near winning. Screening rounds the labels to integers, whose order of summing is free, and bounds each
cut's gain. Usually one cut is sure to win. Otherwise the exact search takes the candidates that still might.
"""
