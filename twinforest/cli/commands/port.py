"""`twinforest port`."""

import re
from argparse import Namespace
from dataclasses import asdict, replace

from twinforest.cli.methods import chosen_r
from twinforest.cli.outputs import prepare_folder
from twinforest.cli.terminal import print_frame, print_text, to_json
from twinforest.core.export import replacing_together, write_text
from twinforest.validation.ports.comparison import compare_scripts

RESULT, REPORT = FILES = "port.json", "port.html"


def run(arguments: Namespace) -> int:
    prepare_folder(arguments.out, FILES, [arguments.r_script, arguments.python_script, arguments.recorded])
    comparison = compare_scripts(
        arguments.r_script,
        arguments.python_script,
        names=dict(arguments.pair),
        skip=arguments.skip,
        tolerance=arguments.tolerance,
        record=arguments.record,
        recorded=arguments.recorded,
        r=replace(chosen_r(arguments), packages=arguments.packages),
    )
    result = {
        "agrees": comparison.agrees,
        "first_difference": comparison.first_difference and asdict(comparison.first_difference),
        "variables": comparison.table.to_dict("index"),
        "not_compared": comparison.not_compared,
        "only_in_python": comparison.only_in_python,
        "versions": comparison.versions,
        "verdict": comparison.verdict,
        "warnings": arguments.warnings,
    }
    if arguments.out:
        with replacing_together(arguments.out) as folder:
            write_text(to_json(result) + "\n", folder / RESULT)
            comparison.to_html(folder / REPORT)
    if arguments.json:
        print(to_json(result))
    else:
        # The files also have the packages that those in the script depend on.
        named = {"twinforest", "R", *re.findall(r"[\w.]+", "\n".join(comparison.scripts[0].lines))}
        print_text(
            ", ".join(f"{name} {version}" for name, version in comparison.versions.items() if name in named) + "\n"
        )
        if len(comparison.table):
            print_frame(comparison.table.reset_index())
        print_text(comparison.verdict.replace("\t", " "))
    return int(not comparison.agrees)
