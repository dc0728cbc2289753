import zipfile

import pandas as pd
import pyreadstat
import pytest
import xlwt

from twinforest import bridge

OPTIONS = ["--outcome", "y", "--treatment", "w", "--seed", 1, "--num-trees", 60, "--json"]


def saved(**options):
    return lambda table, path: table.to_csv(path, **{"index": False, **options})


def edited(edit, encoding="utf-8"):
    return lambda table, path: path.write_bytes(edit(table.to_csv(index=False)).encode(encoding))


def saved_by_r(code):
    def save(table, path):
        table.to_csv(path.with_name("source.csv"), index=False)
        bridge.run_r(f"d <- read.csv(source); {code}; NULL", source=str(path.with_name("source.csv")), path=str(path))

    return save


def two_sheets(table, path):
    with pd.ExcelWriter(path) as book:
        table.to_excel(book, sheet_name="trial", index=False)
        table[:5].to_excel(book, sheet_name="notes", index=False)


def old_excel(table, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("trial")
    sheet.write_merge(0, 0, 0, 6, "Trial results")
    for row, values in enumerate([table.columns, *table.to_numpy()], start=2):
        for column, value in enumerate(values):
            if pd.notna(value):
                sheet.write(row, column, value)
    book.save(path)


def zipped(table, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("trial/data.csv", table.to_csv(index=False))
        archive.writestr("__MACOSX/trial/._data.csv", bytes(50))


def with_last_rows(save, **summaries):
    def add_and_save(table, path):
        rows = [
            table.drop(columns="city").agg(how).round(3).to_dict() | {"city": label.strip("_")}
            for label, how in summaries.items()
        ]
        save(pd.concat([table.astype(object), pd.DataFrame(rows)]), path)

    return add_and_save


def to_excel(table, path):
    table.to_excel(path, index=False, engine="openpyxl")


SAME_AS_CLEAN = {
    "windows-1252.csv": edited(str, "cp1252"),
    "utf-16.csv": edited(str, "utf-16"),
    "unicode text.txt": saved(sep="\t", encoding="utf-16"),
    "title.csv": edited(lambda text: "Trial results, wave 2\nExported:,5 March\n\n" + text),
    "padded title.csv": edited(lambda text: "Trial results,,,,,,\n" + text),
    "separator line.csv": edited(lambda text: "sep=;\n" + text.replace(",", ";")),
    "totals.csv": with_last_rows(saved(), Total="sum"),
    "unlabelled totals.csv": with_last_rows(saved(), _="sum"),
    "totals and means.xlsx": with_last_rows(to_excel, Sum="sum", Average="mean"),
    "data.csv.gz": saved(),
    "data.csv.bz2": saved(),
    "data.tsv.xz": saved(sep="\t"),
    "data.zip": zipped,
    "data.sav": lambda table, path: pyreadstat.write_sav(table, path),
    "data.xpt": lambda table, path: pyreadstat.write_xport(table, path),
    "data.xls": old_excel,
    "data.xlsm": to_excel,
    "semicolons.csv": saved(sep=";"),
    "decimal commas.csv": saved(sep=";", decimal=","),
    "tabs.tsv": saved(sep="\t"),
    "tabs and decimal commas.txt": saved(sep="\t", decimal=","),
    "byte-order mark.csv": saved(encoding="utf-8-sig"),
    "crlf.csv": saved(lineterminator="\r\n"),
    "na.csv": saved(na_rep="NA"),
    "quoted.csv": saved(quoting=1),
    "pandas index.csv": saved(index=True),
    "blank rows.csv": edited(lambda text: "\n" + text.replace("\n", "\n\n,,,,,,\n", 9) + "\n\n"),
    "padded.csv": edited(lambda text: text.replace(",", " , ")),
    "upper-case names.csv": edited(lambda text: text.replace("city,y,w", "CITY,Y,W")),
    "trailing commas.csv": edited(lambda text: text.replace("\n", ",\n")),
    "trailing commas below the header.csv": edited(lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1)),
    "write.csv.csv": saved_by_r("write.csv(d, path)"),
    "write.csv2.csv": saved_by_r("write.csv2(d, path)"),
    "write.table.tsv": saved_by_r("write.table(d, path, sep = '\\t')"),
    "logical.csv": saved_by_r("d$w <- d$w == 1; write.csv(d, path)"),
    "data.rds": saved_by_r("saveRDS(d, path)"),
    "factors.RData": saved_by_r("d$city <- factor(d$city); n <- 1; save(d, n, file = path)"),
    "data.parquet": lambda table, path: table.to_parquet(path),
    "data.dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "data.xlsx": lambda table, path: table.to_excel(path, index=False),
    "offset.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
}

REFUSED = {
    "stale totals.csv": (edited(lambda text: text + "1,2,3,4,Total,5,6\n"), "does not hold the sums"),
    "open quote.csv": (edited(lambda text: text.replace(",Oslo", ',"Oslo', 2)), "quote"),
    "text.csv.gz": (edited(str), "could not be read as a .gz file"),
    "truncated.csv": (edited(lambda text: text[:-14]), "Line 401"),
    "stray word.csv": (
        edited(lambda text: text.replace(",,", ",unknown,", 2)),
        "'x2' holds numbers, but also 'unknown'",
    ),
    "quoted decimal commas.csv": (saved(decimal=","), "with a decimal point"),
    "duplicate.csv": (edited(lambda text: text.replace("x3", "x1", 1)), "matches 2 columns"),
    "mixed case.csv": (edited(lambda text: text.replace("Oslo", "oslo", 3)), "differ only in case"),
    "empty.csv": (edited(lambda text: ""), "no rows of data"),
    "text.xlsx": (edited(str), "could not be read as a .xlsx file"),
    "text.rds": (edited(str), "could not be read as a .rds file"),
    "vector.rds": (saved_by_r("saveRDS(1:3, path)"), "holds no table"),
    "sheets.xlsx": (two_sheets, "'trial', 'notes'. Name one with --table"),
    "absent.csv": (lambda table, path: None, "There is no file"),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_gives_the_clean_files_result(run, csv, table, tmp_path, name):
    SAME_AS_CLEAN[name](table, tmp_path / name)
    result = run("fit", tmp_path / name, *OPTIONS)
    assert result.status == 0, result.err
    assert result.json["average_effect"] == run("fit", csv, *OPTIONS).json["average_effect"]


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_gets_a_message_naming_the_cause(run, table, tmp_path, name):
    save, message = REFUSED[name]
    save(table, tmp_path / name)
    result = run("fit", tmp_path / name, *OPTIONS)
    assert result.status == 2
    assert message in result.err


def test_a_sheet_can_be_chosen(run, table, tmp_path):
    two_sheets(table, tmp_path / "book.xlsx")
    assert run("fit", tmp_path / "book.xlsx", *OPTIONS, "--table", "trial").json["rows"] == 400
