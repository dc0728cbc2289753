"""The results that Catelijn (2021) reports in Tables 1 to 3, and whether ours match them.

Catelijn (2021), Treatment Effect Estimation: A performance comparison between Random Forests and Bayesian
Additive Regression Trees. Bachelor thesis, Erasmus School of Economics.
"""

import math
from typing import NamedTuple


class Result(NamedTuple):
    mse: float
    mse_se: float
    coverage: float
    coverage_se: float


# By table and dimension, in thousandths: the forest, BART, and k-NN with the smaller and the larger k.
_PRINTED = {
    1: {
        2: [(24, 1, 947, 5), (15, 1, 991, 2), (204, 2, 934, 2), (92, 2, 601, 11)],
        5: [(17, 1, 947, 5), (11, 1, 993, 2), (240, 3, 923, 2), (114, 3, 532, 11)],
        10: [(16, 1, 926, 8), (10, 1, 992, 3), (288, 3, 905, 2), (125, 3, 496, 12)],
        15: [(16, 1, 918, 8), (8, 1, 996, 2), (308, 3, 900, 2), (127, 3, 494, 12)],
        20: [(19, 1, 867, 11), (7, 1, 997, 1), (326, 4, 893, 2), (136, 3, 453, 12)],
        30: [(20, 1, 844, 11), (5, 0, 999, 1), (337, 4, 889, 2), (136, 3, 457, 12)],
        40: [(24, 1, 792, 14), (5, 0, 999, 1), (337, 4, 889, 2), (130, 3, 470, 12)],
    },
    2: {
        2: [(39, 1, 968, 3), (18, 1, 964, 7), (282, 3, 930, 2), (41, 1, 947, 4)],
        3: [(30, 1, 958, 3), (17, 1, 967, 8), (289, 3, 926, 2), (52, 1, 919, 4)],
        4: [(26, 1, 953, 5), (17, 1, 971, 7), (296, 3, 926, 2), (75, 2, 856, 5)],
        5: [(26, 1, 929, 6), (18, 1, 970, 6), (312, 4, 922, 2), (113, 2, 760, 5)],
        6: [(26, 1, 915, 9), (19, 1, 956, 9), (337, 3, 913, 2), (149, 2, 684, 6)],
        8: [(27, 1, 897, 9), (19, 1, 967, 6), (383, 4, 895, 2), (214, 3, 566, 5)],
    },
    3: {
        2: [(18, 0, 936, 3), (17, 0, 953, 4), (200, 2, 935, 2), (21, 0, 946, 2)],
        3: [(16, 1, 898, 6), (18, 1, 945, 5), (202, 2, 934, 1), (30, 1, 898, 4)],
        4: [(18, 1, 857, 8), (18, 1, 946, 6), (209, 2, 932, 1), (54, 1, 790, 4)],
        5: [(19, 1, 811, 10), (18, 1, 941, 6), (222, 2, 927, 2), (94, 1, 666, 5)],
        6: [(20, 1, 796, 9), (18, 1, 944, 4), (240, 2, 921, 2), (145, 2, 579, 5)],
        8: [(26, 1, 716, 14), (19, 1, 937, 6), (291, 2, 900, 2), (263, 3, 447, 6)],
    },
}
_ROUNDING = 0.0005
# Table 1 prints one MSE, the last, with two decimals.
_COARSE_ROUNDING = {(1, 40, 3): 0.005}
_BART = 1


def dimensions(table: int) -> list[int]:
    return list(_PRINTED[table])


def printed(table: int, dimension: int, method: int) -> Result:
    return Result(*(value / 1000 for value in _PRINTED[table][dimension][method]))


def matches(ours: Result, table: int, dimension: int, method: int) -> bool:
    """Within three combined standard errors and the rounding. The published BART software is unknown, so there
    the test is two combined standard errors, plus 0.005 in MSE and 0.03 in coverage.
    """
    theirs = printed(table, dimension, method)
    rounding = _COARSE_ROUNDING.get((table, dimension, method), _ROUNDING)
    errors, mse_slack, coverage_slack = (2, 0.005, 0.03) if method == _BART else (3, rounding, _ROUNDING)
    mse_reach = errors * math.hypot(ours.mse_se, theirs.mse_se) + mse_slack
    coverage_reach = errors * math.hypot(ours.coverage_se, theirs.coverage_se) + coverage_slack
    return abs(ours.mse - theirs.mse) <= mse_reach and abs(ours.coverage - theirs.coverage) <= coverage_reach
