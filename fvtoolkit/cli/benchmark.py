"""The command that runs whole experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fvtoolkit.cli import common, training
from fvtoolkit.cli.common import PATH, say

if TYPE_CHECKING:
    from fvtoolkit.benchmark.jobs import Jobs
    from fvtoolkit.benchmark.plan import Job


@click.command()
@common.workspace_argument
@click.option(
    "--experiment",
    "-e",
    "names",
    multiple=True,
    default=["vpcformer"],
    show_default=True,
    metavar="NAME|FILE.toml",
    help="A paper (vpcformer, rsafvnet), one table such as vpcformer-table-3, networks, or your "
    "own file. Repeatable.",
)
@click.option("--preset", type=click.Choice(["quick", "paper"]), default="quick", show_default=True)
@click.option("--method", "-m", "methods", multiple=True, help="Only its rows. Repeatable.")
@click.option("--set", "changes", multiple=True, metavar="[METHOD.]KEY=VALUE", help="Any setting.")
@click.option("--training", "other", type=PATH, help="Learn from this workspace, not part of WS.")
@common.protocol_options
@click.option("--output", "-o", type=PATH, help="A folder.  [default: WS/benchmark]")
@click.option("--list", "only_list", is_flag=True, help="List the work, and do none of it.")
@training.device_option
@common.jobs_option
@common.scheduler_option
@common.json_option
def benchmark(
    folder: Path | None,
    names: tuple[str, ...],
    changes: tuple[str, ...],
    other: Path | None,
    output: Path | None,
    only_list: bool,
    device: str | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run the papers' experiments, or your own, on WS.

    Finished work is kept: after a stop, run the same command again. Exits with 1 if a job failed.
    """
    runner = common.make_runner(jobs, scheduler)

    from fvtoolkit.benchmark.experiment import find_experiments
    from fvtoolkit.benchmark.jobs import Jobs
    from fvtoolkit.benchmark.plan import Plan
    from fvtoolkit.benchmark.report import write_report
    from fvtoolkit.benchmark.sections import make_section
    from fvtoolkit.deep.method import Run
    from fvtoolkit.lock import locked

    plan = Plan(
        common.open_workspace(folder),
        common.open_workspace(other) if other else None,
        changes=dict(change.partition("=")[::2] for change in changes),
        **options,
    )
    experiments = find_experiments(names, plan.preset)
    entries = plan.entries(experiments)
    output = output or plan.test.folder / "benchmark"
    work = Jobs(plan, output, runner, Run(device, report=training.print_epoch))
    titles = {
        job: f"{name}: {entry.row.label or entry.row.method}{job.detail}"
        for name in reversed(entries)
        for entry in entries[name]
        for job in entry.jobs
    }
    every = dict.fromkeys(job for own in entries.values() for entry in own for job in entry.jobs)
    todo = {job: titles[job] for job in every if work.results(job) is None}
    say(f"{len(todo)} jobs to run; {len(every) - len(todo)} are done already.")
    for title in todo.values():
        click.echo(f"  {title}", err=not only_list)
    if only_list:
        return

    with locked(output):
        errors = _run(work, todo)
        chosen = [each for each in experiments if each.name in entries]
        sections = [make_section(each, entries[each.name], work, errors) for each in chosen]
        report = write_report(plan, sections, output)
    if as_json:
        common.print_json({section.experiment.name: section.figures() for section in sections})
    for section in () if as_json else sections:
        click.echo(f"\n{section.experiment.title}")
        if section.table:
            common.print_table(section.table[0], section.table[1:])
        for label, reason in section.missing.items():
            click.echo(f"No result for {label}: {reason}")
    say(f"Report: {report}")
    if errors:
        raise click.exceptions.Exit(1)


def _run(work: "Jobs", todo: dict["Job", str]) -> dict["Job", str]:
    errors = {}
    for number, (job, title) in enumerate(todo.items(), 1):
        say(f"[{number}/{len(todo)}] {title}")
        try:
            work.run(job)
        except Exception as error:  # anyone's method may fail in any way, and the rest must go on
            errors[job] = f"{type(error).__name__}: {error}"
            say(f"Failed: {errors[job]}")
    return errors
