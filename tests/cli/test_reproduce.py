import functools
import hashlib
import http.server
import threading

import numpy as np
import pandas as pd
import pytest

from twinforest import bridge
from twinforest.validation import load_study
from twinforest.validation.published import reported, welfare

# A made-up survey with the real file's traps: a flipped w, missing values as -999, imputed views and text items.
SURVEY = """
set.seed(1); n <- 900
item <- function() sample(c("0", "1", "dk"), n, TRUE, c(0.45, 0.45, 0.1))
welfare <- data.frame(year = sample(1990:1993, n, TRUE), age = sample(c(-999, 20:29), n, TRUE),
  educ = sample(10:14, n, TRUE),
  partyid = sample(0:7, n, TRUE), polviews = sample(c(1:7, 4.1220088), n, TRUE), w = rbinom(n, 1, 0.5),
  racdif1 = item(), racdif2 = item(), racdif3 = item(), racdif4 = item())
welfare$y <- rbinom(n, 1, 0.1 + 0.5 * (1 - welfare$w))
save(welfare, file = path)
"""


@pytest.fixture
def survey(tmp_path):
    bridge.run_r(SURVEY, path=str(tmp_path / "welfare.rda"))
    return tmp_path / "welfare.rda"


def test_a_quick_table_stands_beside_the_published_one_and_resumes(run, tmp_path):
    first = run("reproduce", "table1", "--quick", "--out", tmp_path, "--json")
    cells = {(cell["d"], cell["method"]): cell for cell in first.json["table1"]["table"]}
    assert cells[40, "forest"]["published coverage"] == "0.792 (0.014)"
    assert [cell["matches"] for cell in cells.values()] == ["yes", "yes", "yes", "yes", "-", "-"] * 2
    assert float(cells[40, "BCF"]["coverage"].split()[0]) > 0.94
    (store,) = (tmp_path / "studies").iterdir()
    times = load_study(store).fits["seconds"]
    assert "6 of 6 forest and k-NN cells" in run("reproduce", "table1", "--quick", "--out", tmp_path).out
    assert load_study(store).fits["seconds"].equals(times)


def test_a_cell_that_is_off_is_a_miss():
    forest, bart = reported.printed(2, 8, 0), reported.printed(2, 8, 1)
    assert reported.matches(forest._replace(coverage=0.93), 2, 8, 0)
    assert not reported.matches(forest._replace(coverage=0.94), 2, 8, 0)
    assert not reported.matches(bart._replace(mse=0.028), 2, 8, 1)
    assert sum(len(reported.dimensions(table)) for table in (1, 2, 3)) == 19


def test_the_figures_are_written(run, survey, tmp_path):
    result = run("reproduce", "welfare", "figure3", "figure4", "--quick", "--data", survey, "--out", tmp_path, "--json")
    assert [row["average effect"] for row in result.json["welfare"]["table"]] == pytest.approx([0.5] * 4, abs=0.08)
    variances = [row["median variance"] for row in result.json["figure3"]["table"]]
    assert variances[-1] < variances[0]
    assert all(row["forest MSE"] < row["k-NN MSE"] for row in result.json["figure4"]["table"])
    assert (tmp_path / "report.html").read_text().count("<img") == len(list(tmp_path.glob("figure?.png"))) == 4


def test_the_survey_is_recoded_as_documented():
    raw = pd.DataFrame(
        [
            [1990, 30, 12, 7, 2, 1, 0, "1", "1", "dk", "na"],
            [1991, 31, 13, 0, 7, 0, 1, "0", "1", "0", "0"],
            [1990, -999, 12, 1, 2, 1, 0, "1", "1", "1", "1"],
            [1990, 30, 12, 1, 4.1220088, 1, 0, "1", "1", "1", "1"],
            [1987, 30, 12, 1, 2, 1, 0, ".i", ".i", ".i", ".i"],
        ],
        columns=["year", "age", "educ", "partyid", "polviews", "w", "y", "racdif1", "racdif2", "racdif3", "racdif4"],
    )
    np.testing.assert_array_equal(
        welfare.recode(raw), [[1990, 30, 12, 0, 2, 0.5, 0, 0], [1991, 31, 13, 1, 7, 0.75, 1, 1]]
    )


def test_the_download_is_checked_and_kept(run, survey, tmp_path, monkeypatch):
    monkeypatch.setenv("TWINFOREST_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, digest = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(survey.read_bytes()).hexdigest()
        monkeypatch.setattr(welfare, "SOURCE", f"{address}/welfare.rda")
        assert "SHA-256 differs" in run("reproduce", "welfare", "--out", tmp_path).err
        with pytest.raises(ValueError, match=r"Could not download.*--data"):
            welfare.download(f"{address}/absent", digest)
        assert not (tmp_path / "cache").exists()
        assert welfare.download(welfare.SOURCE, digest).read_bytes() == survey.read_bytes()
        assert welfare.download(f"{address}/absent", digest).exists()
        server.shutdown()
    (tmp_path / "other.rda").write_text("not R")
    assert "is not the welfare.rda" in run("reproduce", "all", "--data", tmp_path / "other.rda", "--out", tmp_path).err
