"""Every array of every recorded model is changed in several ways. No change may crash Python or pass unnoticed."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.storage.record import RECORDED, recorded_answers
from tests.storage.variations import SINCE_FORMAT_1
from twinforest import load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FORMAT_1 = Path(__file__).with_name("format1")
# Nothing else in a format 2 model fixes the lengths of these, so only the file's list of arrays guards them.
FREE_LENGTHS = {
    name: [(shape, "cut in half"), (shape, "one longer")]
    for name, shape in (("LocalLinearForest", (5,)), ("bridge.BoostedRegressionForest", (2,)), ("BartSampler", (3, 5)))
}


def with_value(array, place, value):
    changed = array.copy()
    changed.flat[place] = value
    return changed


def reshaped(array):
    yield "cut in half", array[: len(array) // 2]
    yield "one longer", np.concatenate([array, array[-1:]])
    yield "another dimension", array[..., None]
    yield "another type", np.nan_to_num(array, posinf=0).astype(np.int64 if array.dtype.kind == "f" else np.float32)
    if array.ndim > 1:
        yield "one wider", np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, 1)])


def out_of_range(array):
    """Arrays of bytes hold only bits, of which any pattern is valid."""
    if array.dtype.kind in "iu" and array.itemsize > 1 and array.size:
        limits = np.iinfo(array.dtype)
        for place in {*range(min(4, array.size)), array.size // 2, array.size - 1}:
            for value in {limits.max, limits.max // 2, limits.min or 10**6}:
                yield f"{value} at {place}", with_value(array, place, value)


def holds_any_whole_numbers(array, is_wager_athey):
    """The words of a random stream, the bits of format 1's subsamples, and the counts of cuts that R is given."""
    is_bits = is_wager_athey and array.shape == (1, 90)
    return is_bits or array.shape in ((625,), (1249,)) or (array.ndim == 1 and (array == 100).all())


class Archive:
    def __init__(self, source, target):
        with zipfile.ZipFile(source) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.target = target

    def arrays(self):
        return {name: np.load(io.BytesIO(data)) for name, data in self.members.items() if name.endswith(".npy")}

    def with_array(self, name, array):
        """The list of arrays is changed to match, so that only the checks of the model itself can notice."""
        contents, data = json.loads(self.members["model.json"]), io.BytesIO()
        if "arrays" in contents:
            contents["arrays"][int(Path(name).stem)] = [array.dtype.str, *array.shape]
        np.save(data, array)
        return self.with_members({name: data.getvalue(), "model.json": json.dumps(contents)})

    def with_members(self, changes):
        with zipfile.ZipFile(self.target, "w") as archive:
            for name, data in (self.members | changes).items():
                archive.writestr(name, data)
        return self.target


def is_refused(path):
    try:
        load(path)
    except ValueError as error:
        return "is not a twinforest model, or is damaged" in str(error)
    return False


def in_each_format(names):
    cases = [(name, version) for name in names for version in (1, 2) if version > 1 or name not in SINCE_FORMAT_1]
    return pytest.mark.parametrize(("name", "version"), cases)


@pytest.fixture
def archive(name, version, tmp_path):
    source = FORMAT_1 / f"{name}.twinforest"
    if version == 2:
        (RECORDED[name]() if name in SINCE_FORMAT_1 else load(source)).save(source := tmp_path / "saved")
    return Archive(source, tmp_path / "changed")


@in_each_format(RECORDED)
def test_an_array_of_the_wrong_shape_type_or_range_is_refused(name, archive):
    assert not is_refused(archive.with_members({}))
    accepted, is_wager_athey = [], "DoubleSample" in name or "Propensity" in name
    for member, array in archive.arrays().items():
        changes = [*reshaped(array), *([] if holds_any_whole_numbers(array, is_wager_athey) else out_of_range(array))]
        for how, changed in changes:
            if (changed.shape, changed.dtype) != (array.shape, array.dtype) or not np.array_equal(changed, array):
                accepted += [] if is_refused(archive.with_array(member, changed)) else [(member, array.shape, how)]
    if "arrays" in json.loads(archive.members["model.json"]) and name in FREE_LENGTHS:
        accepted = [each for each in accepted if each[1:] not in FREE_LENGTHS[name]]
    assert accepted == []


@in_each_format([name for name in RECORDED if "bridge" not in name])
def test_an_index_that_is_a_little_wrong_is_refused_or_does_no_harm(name, archive):
    """Such a file can describe another valid model. tests/native/test_checked_mode.py runs this with bounds checks."""
    rng, num_refused = np.random.default_rng(0), 0
    indexes = {member: array for member, array in archive.arrays().items() if array.dtype.kind in "iu" and array.size}
    for member, array in indexes.items():
        for place, step in zip(rng.integers(array.size, size=6), (-1, 1, -2, 3, -9, 17), strict=True):
            value = np.array(int(array.flat[place]) + step if array.itemsize < 8 else array.flat[place] + step)
            path = archive.with_array(member, with_value(array, place, value.astype(array.dtype)))
            try:
                with np.errstate(all="ignore"):
                    recorded_answers(name, load(path))
            except ValueError:
                num_refused += 1
    assert num_refused or len(indexes) < 2


@pytest.mark.parametrize("name", ["QuantileForest"])
def test_an_array_that_is_not_the_one_listed_is_refused(name, tmp_path):
    load(FORMAT_1 / f"{name}.twinforest").save(tmp_path / "saved")
    archive, data = Archive(tmp_path / "saved", tmp_path / "changed"), io.BytesIO()
    np.save(data, np.zeros(3, np.int8))
    with pytest.raises(ValueError, match="array 0 was changed"):
        load(archive.with_members({"arrays/0.npy": data.getvalue()}))
