"""`sigsim run`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sigsim.cli.build import build
from sigsim.cli.options import JOB_OPTIONS, RUNNING_OPTIONS, with_options
from sigsim.cli.search import neighbors, search
from sigsim.cli.stages import cluster, embed, pick
from sigsim.jobs.keys import Grammar, keys_of
from sigsim.jobs.session import attended

Job = Annotated[Path, Argument(help="A job file, in TOML.")]
Variables = Annotated[
    list[str] | None, Option("--set", help="A variable's value, as NAME=VALUE. May be repeated.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Check the job and print its plan.")]
Force = Annotated[bool, Option("--force", help="Run the steps that are unchanged too.")]


@with_options(JOB_OPTIONS)
def run(
    job: Job,
    variables: Variables = None,
    dry_run: DryRun = False,
    force: Force = False,
    **options: Any,
) -> None:
    """Run the steps of JOB, but for those that are done and unchanged."""
    with attended("run", dry=dry_run) as session:
        from sigsim.jobs.rehearsal import rehearse
        from sigsim.jobs.runner import Runner, open_job

        opened = open_job(session, grammar(), job, variables or [], options)
        runner = Runner(session, opened, force=force)
        if dry_run:
            rehearse(runner)
        else:
            runner.run()


def grammar() -> Grammar:
    """A job's keys are these commands' own options."""
    commands = build, search, neighbors, cluster, embed, pick
    return Grammar(
        {name: key for name, key in keys_of(run).items() if name in JOB_OPTIONS},
        {each.__name__: keys_of(each, without=RUNNING_OPTIONS) for each in commands},
    )
