"""What `read_table` makes of the files that were once read wrongly in silence."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from twinforest import CausalForest, bridge, load, read_table


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, stored_in="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(stored_in))
        return read_table(tmp_path / "data.csv", **options)

    return write_and_read


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("pay;x\n804;0,5\n1.370;1,25\n1.301;2", {}, [804, 1370, 1301]),
        ("pay;x\n804;1\n1.370,5;1\n1.301;2", {}, [804, 1370.5, 1301]),
        ("pay;x\n804;1\n1.370;1\n1.301;2", {"decimal": ","}, [804, 1370, 1301]),
        ("pay;x\n804;1\n1.370;1\n1.301;2", {"decimal": "."}, [804, 1.37, 1.301]),
        ("pay;x\n2.500;0.5\n1.370;1.25\n1.301;2", {}, [2.5, 1.37, 1.301]),
        ("pay;x\n2,500;1\n1,370;1\n1,301;2", {}, [2.5, 1.37, 1.301]),
        ("pay\tx\n2.500\t1\n1.370\t1\n1.301\t2", {}, [2.5, 1.37, 1.301]),
        ("pay\tx\n804\t0.5\n1,370\t1\n1,301\t2", {}, [804, 1370, 1301]),
        ('pay,x\n804,1\n"1,370",1\n"1,301.5",2', {"decimal": "."}, [804, 1370, 1301.5]),
    ],
)
def test_the_decimal_mark_is_taken_from_the_files_numbers(read, text, options, expected):
    assert read(text, **options)["pay"].tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "pay;x\n804;1\n1.370;1\n1.301;2",
        "pay;x;z\n804;0,5;0.5\n1.370;1;1\n1.301;2;2",
        "pay\tx\n804\t1\n1,370\t1\n1,301\t2",
        "pay,x\n804,0.5\n950,1\n310,1\n1.370,1\n1.301,2",
    ],
)
def test_a_mark_that_could_be_either_is_refused(read, text):
    with pytest.raises(ValueError, match=r"'pay' has numbers such as '1[.,]370'.*decimal="):
        read(text)


@pytest.mark.parametrize(
    "labels", [("1.1", "1.10"), ("007", "7"), ("1E2", "10E1"), ("1E2", "100"), (f"{10**20}", f"{10**20 + 1}")]
)
def test_labels_that_are_one_number_stay_two_labels(read, labels):
    assert read("site,x\n" + "".join(f"{label},1\n" for label in labels * 3))["site"].tolist() == [*labels] * 3


def test_numbers_that_are_merely_written_in_two_ways_stay_numbers(read):
    table = read("a,b,c,d\n" + "1,01,-0.00,9007199254740993\n1.0,02,0.00,9007199254740992\n" * 3)
    assert table.iloc[0].tolist()[:3] == [1, 1, 0]
    assert table["d"].tolist()[:2] == [2**53 + 1, 2**53]


@pytest.mark.parametrize("last", ["average,3,1", "b,2,2", "b,3,1"])
def test_a_last_row_of_data_is_kept_though_it_happens_to_be_a_sum_or_a_mean(read, last):
    assert len(read(f"grade,x,w\naverage,1,0\nb,5,1\nb,2,0\nb,4,0\nb,3,0\nb,3,1\n{last}")) == 7


@pytest.mark.parametrize("title", ["Trial\n", "# one, two\n# three\n", "Group A,,Group B\n", ",,\n\nTrial,,\n"])
def test_a_title_is_not_the_header(read, title):
    assert read(f"{title}a,b,c\n1,2,3\n4,5,6").to_dict("list") == {"a": [1, 4], "b": [2, 5], "c": [3, 6]}


def test_totals_are_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="The last 1 row .* held totals"):
        table = read("id,x,w\n1,1.5,0\n2,2.5,1\n3,4,1\nTotal,8,2")
    assert (table["id"].tolist(), table["id"].dtype) == ([1, 2, 3], np.int64)


@pytest.mark.parametrize(
    ("stored_in", "given"), [("utf-8", None), ("cp1252", None), ("utf-16-le", None), ("cp1250", "cp1250")]
)
def test_text_keeps_its_letters(read, stored_in, given):
    words = ["Łódź", "Brno"] if given else ["Köln – “€”", "Tromsø"]
    table = read(f"Größe,city\n1,{words[0]}\n2,{words[1]}\n", stored_in, encoding=given)
    assert (table.columns[0], table["city"].tolist()) == ("Größe", words)


WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path),
    "dta": lambda table, path: table.to_stata(path, write_index=False, convert_dates={"day": "td"}),
    "sav": pyreadstat.write_sav,
    "xlsx": lambda table, path: table.to_excel(path, index=False),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_format_with_types_keeps_its_text_and_its_dates(tmp_path, suffix):
    days = pd.to_datetime(["2024-01-31", None, "2024-03-01"])
    table = pd.DataFrame(
        {"zip": ["007", "1.10", "12"], "country": ["NA", "DE", "null"], "day": days, "x": [0.1 + 0.7, 1, 2]}
    )
    WRITERS[suffix](table, tmp_path / f"data.{suffix}")
    found = read_table(tmp_path / f"data.{suffix}")
    assert found.drop(columns="day").to_numpy().tolist() == table.drop(columns="day").to_numpy().tolist()
    assert pd.DatetimeIndex(found["day"]).as_unit("s").equals(days.as_unit("s"))


def test_an_r_data_frame_keeps_its_dates_value_labels_and_row_names(tmp_path):
    code = """d <- data.frame(day = as.Date(c("2024-01-31", NA)), country = c("NA", NA), row.names = c("p", "q"))
        d$arm <- structure(c(2, 1), labels = c(Treatment = 1, Control = 2), class = c("haven_labelled", "vctrs_vctr"))
        saveRDS(d, path); NULL"""
    bridge.run_r(code, path=str(tmp_path / "data.rds"))
    found = read_table(tmp_path / "data.rds")
    assert found.loc["p"].tolist() == [pd.Timestamp("2024-01-31"), "NA", "Control"]
    assert found.loc["q"].isna().tolist() == [True, True, False]


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_are_used_where_every_value_has_one(tmp_path, write):
    path = tmp_path / f"data.{write.__name__[-3:]}"
    labels = {"arm": {1: "Treatment", 2: "Control"}, "scale": {1: "low", 7: "high"}}
    write(pd.DataFrame({"arm": [2, 1, np.nan], "scale": [1, 4, 7]}), path, variable_value_labels=labels)
    found = read_table(path)
    assert (found["arm"].tolist()[:2], found["scale"].tolist()) == (["Control", "Treatment"], [1, 4, 7])
    assert read_table(path, value_labels=False)["arm"].tolist()[:2] == [2, 1]


def test_merged_cells_hold_their_value_and_gaps_typed_among_numbers_are_gaps(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Results"], ["site", "x", "y"], ["north", 1, 5], [None, "NA", 6], ["south", "3", 7], [None, 4, 8]]:
        book.active.append(row)
    for block in ("A1:C1", "A3:A4", "A5:A6"):
        book.active.merge_cells(block)
    book.save(tmp_path / "data.xlsx")
    found = read_table(tmp_path / "data.xlsx")
    assert found["site"].tolist() == ["north", "north", "south", "south"]
    np.testing.assert_array_equal(found["x"], [1, np.nan, 3, 4])


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_without_results_are_refused(tmp_path, engine):
    table = pd.DataFrame({"x": [1, 2, 3], "y": ["=A2*2", "=A3*2", "=A4*2"]})
    table.to_excel(tmp_path / "data.xlsx", index=False, engine=engine)
    with pytest.raises(ValueError, match="3 formulas without a stored result, in 'B2'"):
        read_table(tmp_path / "data.xlsx")


def test_formulas_give_their_stored_results(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"x": [1, 2, 3], "y": 0}).to_excel(book, index=False)
        for row in (1, 2, 3):
            book.sheets["Sheet1"].write_formula(row, 1, f"=A{row + 1}*2", None, 2 * row)
    assert read_table(tmp_path / "data.xlsx")["y"].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d%b%Y", "%Y-%m-%dT00:00:00Z"]
)
def test_dates_are_read(read, form):
    days = [datetime.date(2024, 2, 1), datetime.date(2023, 12, 31)]
    assert read("day,x\n" + "".join(f"{day.strftime(form)},1\n" for day in days))["day"].dt.date.tolist() == days


@pytest.mark.parametrize("form", [str, pd.Timestamp, datetime.date.fromisoformat])
def test_a_date_is_one_covariate_of_days_since_1970(data, form, tmp_path):
    days = 19_000 + np.arange(400) % 100
    dated = data.frame.assign(day=[form(str(np.datetime64(int(day), "D"))) for day in days])
    CausalForest(num_trees=60, seed=1).fit(dated, data.y, data.w).save(tmp_path / "model")
    plain = CausalForest(num_trees=60, seed=1).fit(data.frame.assign(day=days), data.y, data.w)
    assert load(tmp_path / "model").estimate(dated).equals(plain.estimate(data.frame.assign(day=days)))
    assert load(tmp_path / "model").get_tree(0).nodes.equals(plain.get_tree(0).nodes)


@pytest.mark.parametrize(
    "days", [["01/02/2024", "03/04/2024"], ["2024-01-05", "2024-01-06", "2024-01-07", "soon"], ["1/2/24", "13/2/24"]]
)
def test_dates_that_cannot_be_read_surely_do_not_become_categories(data, days):
    with pytest.raises(ValueError, match=r"'day' holds dates, but has .* 2024-01-31"):
        CausalForest().fit(data.frame.assign(day=np.resize(days, 400)), data.y, data.w)
