"""`twinforest reproduce`."""

from argparse import Namespace

from twinforest.cli.commands.study import connect
from twinforest.cli.outputs import prepare_folder
from twinforest.cli.terminal import print_frame, print_text, to_json
from twinforest.validation.published.parts import Run
from twinforest.validation.published.reproduction import PARTS, reproduce


def run(arguments: Namespace) -> int:
    names = list(PARTS) if "all" in arguments.parts else list(dict.fromkeys(arguments.parts))
    prepare_folder(arguments.out)
    results = {}
    with connect(arguments.dask) as client:
        plan = Run(arguments.out, arguments.quick, arguments.seed, arguments.workers, client, arguments.data)
        for name, part in reproduce(names, plan):
            results[name] = {"summary": part.summary, "table": part.table.to_dict("records")}
            if not arguments.json:
                print_text(f"{part.title}\n{part.summary}\n")
                print_frame(part.table)
    print_text(to_json(results) if arguments.json else f"Report: {arguments.out / 'report.html'}")
    return 0
