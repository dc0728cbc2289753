"""`twinforest study`."""

import contextlib
from argparse import Namespace
from typing import Any

from twinforest.cli.outputs import prepare_folder
from twinforest.cli.terminal import print_frame, print_text, to_json
from twinforest.core.export import replacing_together, write_csv
from twinforest.validation.studies.files import read_study

NOT_AGREED = 1


def run(arguments: Namespace) -> int:
    folder = arguments.out or arguments.file.with_name(f"{arguments.file.stem}-results")
    plan = read_study(arguments.file, folder / "study.sqlite")
    prepare_folder(folder)
    with connect(arguments.dask) as client:
        results = plan.study.run(workers=arguments.workers, client=client, retry_failed=arguments.retry_failed)
    agreements = [results.agreement(*pair) for pair in plan.pairs]
    with replacing_together(folder) as new:
        results.to_csv(new / "measures.csv")
        write_csv(results.fits, new / "fits.csv")
        results.to_html(new / "report.html", agreements, arguments.file.stem)

    if arguments.json:
        verdicts = [{**vars(agreement), "table": agreement.table.to_dict("records")} for agreement in agreements]
        tables = {"measures": results.measures.to_dict("records"), "failures": results.failures.to_dict("records")}
        print(to_json({**tables, "agreements": verdicts}))
    else:
        for target, title in (("rows", "Per-row effects"), ("average", "Average effect")):
            print_text(f"{title}, with Monte Carlo standard errors in brackets")
            print_frame(results.table(target))
        for (estimator, message), count in results.failures.value_counts(["estimator", "message"]).head().items():
            print_text(f"{count:,} fits of {estimator} failed: {message}")
        for agreement in agreements:
            print_frame(agreement.table)
            print_text(agreement.headline)
        print_text(f"Report: {folder / 'report.html'}")
    return 0 if all(agreements) else NOT_AGREED


def connect(address: str | None) -> Any:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--dask needs Dask. Install the project with its `dask` extra.") from None
    return Client(address)
