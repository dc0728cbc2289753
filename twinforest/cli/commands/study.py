"""`twinforest study`."""

import contextlib
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from twinforest.cli.outputs import prepare_folder
from twinforest.cli.terminal import print_frame, print_text, to_json
from twinforest.core.export import replacing_together, write_csv, write_text
from twinforest.validation.studies.files import read_study
from twinforest.validation.studies.outcomes import FAILED
from twinforest.validation.studies.results import StudyResults

NOT_AGREED = 1


def run(arguments: Namespace) -> int:
    folder = arguments.out or arguments.file.with_name(f"{arguments.file.stem}-results")
    plan = read_study(arguments.file, folder / "study.sqlite")
    prepare_folder(folder)
    with connect(arguments.dask) as client:
        results = plan.study.run(
            workers=arguments.workers,
            client=client,
            retry_failed=arguments.retry_failed,
            rerun=False if arguments.rerun is None else arguments.rerun or True,
            trust=arguments.trust,
        )
    agreements = [results.agreement(*pair) for pair in plan.pairs]
    with replacing_together(folder) as new:
        results.to_csv(new / "measures.csv")
        write_csv(results.fits, new / "fits.csv")
        write_text(_tables(results, results.to_markdown, "## {}\n"), new / "tables.md")
        write_text(_tables(results, results.to_latex, "% {}"), new / "tables.tex")
        results.to_html(new / "report.html", agreements, arguments.file.stem)

    if arguments.json:
        verdicts = [{**vars(agreement), "table": agreement.table.to_dict("records")} for agreement in agreements]
        tables = {"measures": results.measures.to_dict("records"), "failures": results.failures.to_dict("records")}
        print(to_json({**tables, "agreements": verdicts, "versions": results.versions}))
    else:
        for title, table in results.titled_tables().items():
            print_text(f"{title}, with Monte Carlo standard errors in brackets")
            print_frame(table)
        for note in results.failure_notes():
            print_text(note)
        for agreement in agreements:
            print_frame(agreement.table)
            print_text(agreement.headline)
        print_text(f"Report: {folder / 'report.html'}")
    _refuse_empty_cells(results)
    return 0 if all(agreements) else NOT_AGREED


def _tables(results: StudyResults, write: Callable[..., str], heading: str) -> str:
    """A target's name goes in as Python quotes it, which keeps it on its line, and in Markdown as code."""
    names = {target: ascii(target).replace("`", "'") for target in results.targets}
    return "\n".join(f"{heading.format(f'`{name}`')}\n{write(target=target)}" for target, name in names.items())


def _refuse_empty_cells(results: StudyResults) -> None:
    """A method that never works on a design has a wrong setting or a fault, which no script should take for success."""
    for (design, estimator), fits in results.fits.groupby(["design", "estimator"], sort=False):
        if (fits["status"] == FAILED).all():
            raise ValueError(f"Every fit of {estimator!r} on {design!r} failed. The first: {fits['message'].iloc[0]}")
    if not results.targets:
        raise ValueError(f"No fit gave any result. The first: {results.fits['message'].iloc[0]}")


def connect(address: str | None) -> Any:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--dask needs Dask. Install the project with its `dask` extra.") from None
    return Client(address)
