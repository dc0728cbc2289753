"""Running parts of the reproduction, and writing what they give."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from twinforest.core.export import replacing_together, write_csv
from twinforest.reporting.page import Page
from twinforest.validation.published import figures, robinson, tables, welfare
from twinforest.validation.published.parts import Part, Run

PARTS: dict[str, Callable[[Run], Part]] = {
    **{f"table{number}": functools.partial(tables.reproduce_table, number) for number in (1, 2, 3)},
    "figure3": figures.reproduce_figure3,
    "figure4": figures.reproduce_figure4,
    "welfare": welfare.reproduce_welfare,
    "robinson": robinson.reproduce_robinson,
}
_QUICK_NOTE = "This was a quick run, with few replications or smaller data. It shows that things work, and no more."


def reproduce(names: list[str], run: Run) -> Iterator[tuple[str, Part]]:
    """Yield each part as it is finished, once its files and the report so far are written."""
    if "welfare" in names:
        # A missing file should stop the run now, and not after the long tables.
        run = replace(run, welfare_file=run.welfare_file or welfare.download(welfare.SOURCE, welfare.SHA256))
        welfare.read_survey(run.welfare_file)  # type: ignore[arg-type]
    page = Page("Causal forests, k-NN and BART: Catelijn (2021), reproduced")
    if run.quick:
        page.text(_QUICK_NOTE, "open")
    for name in names:
        part = PARTS[name](run)
        page.heading(part.title).text(part.summary).table(part.table)
        with replacing_together(run.folder) as folder:
            write_csv(part.table, folder / f"{name}.csv")
            for file_name, (figure, caption) in part.figures.items():
                page.figure(figure, caption)
                figure.savefig(folder / f"{file_name}.png", dpi=100, metadata={"Software": None})
            page.save(folder / "report.html")
        yield name, part
