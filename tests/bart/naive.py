"""BART's prior, written out slowly and obviously. A tree is None, or (column, cut, left, right)."""

import numpy as np


def open_columns(ranges):
    return [column for column, cuts in enumerate(ranges) if len(cuts)]


def children(ranges, column, cut):
    def narrowed(cuts):
        return (*ranges[:column], cuts, *ranges[column + 1 :])

    return narrowed(range(ranges[column].start, cut)), narrowed(range(cut + 1, ranges[column].stop))


def all_trees(ranges, base, power, depth=0):
    """Every tree, with its prior mass."""
    columns = open_columns(ranges)
    grows = base / (1 + depth) ** power if columns else 0
    yield None, 1 - grows
    for column in columns:
        for cut in ranges[column]:
            lefts, rights = (list(all_trees(side, base, power, depth + 1)) for side in children(ranges, column, cut))
            rule = grows / len(columns) / len(ranges[column])
            yield from (((column, cut, left, right), rule * a * b) for left, a in lefts for right, b in rights)


def draw_tree(rng, ranges, base, power, depth=0):
    columns = open_columns(ranges)
    if not columns or rng.random() >= base / (1 + depth) ** power:
        return None
    column = rng.choice(columns)
    cut = rng.choice(ranges[column])
    return column, cut, *(draw_tree(rng, side, base, power, depth + 1) for side in children(ranges, column, cut))


def leaves(tree, X, rows=None):
    """A mask for each leaf. X holds whole numbers, and cut j lies between j and j + 1."""
    rows = np.ones(len(X), bool) if rows is None else rows
    if tree is None:
        return [rows]
    column, cut, left, right = tree
    return leaves(left, X, rows & (X[:, column] <= cut)) + leaves(right, X, rows & (X[:, column] > cut))


def split_counts(tree, num_columns):
    if tree is None:
        return np.zeros(num_columns, int)
    return np.eye(num_columns, dtype=int)[tree[0]] + sum(split_counts(child, num_columns) for child in tree[2:])
