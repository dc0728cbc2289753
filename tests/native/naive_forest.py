"""A regression forest in plain Python: sort every node, try every cut."""

import math


class Generator:
    """MT19937-64, one word at a time."""

    def __init__(self, seed):
        self.words = [seed]
        for index in range(1, 312):
            last = self.words[-1]
            self.words.append((6364136223846793005 * (last ^ (last >> 62)) + index) % 2**64)

    def word(self):
        joined = (self.words[0] >> 31 << 31) | (self.words[1] % 2**31)
        word = self.words[156] ^ (joined >> 1) ^ (0xB5026F5AA96619E9 if joined % 2 else 0)
        self.words = [*self.words[1:], word]
        word ^= (word >> 29) & 0x5555555555555555
        word ^= (word << 17) & 0x71D67FFFEDA60000
        word ^= (word << 37) & 0xFFF7EEE000000000
        return word ^ (word >> 43)

    def uniform(self):
        return self.word() / 2**64

    def below(self, bound):
        while (candidate := self.word() % 2 ** (bound - 1).bit_length() if bound > 1 else 0) >= bound:
            pass
        return candidate

    def shuffled(self, items):
        items = list(items)
        for place in range(len(items) - 1):
            offset = self.below(len(items) - place)
            items[place], items[place + offset] = items[place + offset], items[place]
        return items

    def columns(self, p):
        count, product = 0, self.uniform()
        while product > math.exp(-p):
            count, product = count + 1, product * self.uniform()
        columns = list(range(p))
        for place in range(count := max(1, min(count, p))):
            other = int(place + self.uniform() * (p - place))
            columns[place], columns[other] = columns[other], columns[place]
        return columns[:count]


def total(values):
    """The built-in sum compensates for rounding from Python 3.12 on."""
    result = 0.0
    for value in values:
        result += value
    return result


def goes_left(x, split):
    column, threshold, missing_left = split
    return missing_left if math.isnan(x[column]) else x[column] <= threshold


def best_split(X, y, rows, columns):
    best_gain, best = 0, None
    fewest, everything = max(1, math.ceil(len(rows) * 0.05)), total(y[row] for row in rows)
    for column in columns:
        values = sorted({X[row][column] for row in rows if not math.isnan(X[row][column])})
        observed = [(value, [row for row in rows if X[row][column] == value]) for value in values]
        missing = [row for row in rows if math.isnan(X[row][column])]
        sweeps = [(True, [(math.nan, missing), *observed]), (False, observed)] if missing else [(True, observed)]
        for missing_left, buckets in sweeps:
            size, left = 0, 0.0
            for value, members in buckets[:-1]:
                size, left = size + len(members), left + total(y[row] for row in members)
                if fewest <= size <= len(rows) - fewest:
                    gain = left * left / size + (everything - left) * (everything - left) / (len(rows) - size)
                    if gain > best_gain:
                        best_gain, best = gain, (column, value, missing_left)
    return best


def predict_with_tree(X, y, seed, points):
    """An honest, pruned tree with grf's defaults, ci_group_size=1 and fewer than ten columns."""
    generator = Generator(seed)
    drawn = generator.shuffled(generator.shuffled(range(len(y)))[: len(y) // 2])
    half = math.ceil(len(drawn) / 2)
    nodes = [{"rows": drawn[:half]}]
    for node in nodes:
        columns = generator.columns(len(X[0]))
        node["split"] = best_split(X, y, node["rows"], columns) if len(node["rows"]) > 5 else None
        for side in (True, False) if node["split"] else ():
            node[side] = {"rows": [row for row in node["rows"] if goes_left(X[row], node["split"]) == side]}
            nodes.append(node[side])

    def predict(x):
        node, rows = nodes[0], drawn[half:]
        while node["split"]:
            side = bool(goes_left(x, node["split"]))
            alike = [row for row in rows if goes_left(X[row], node["split"]) == side]
            node, rows = (node[side], alike) if alike else (node[not side], rows)
        return total(y[row] for row in rows) / len(rows)

    return [predict(x) for x in points]
