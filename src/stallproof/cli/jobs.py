"""The options that say where a command's jobs run."""

from contextlib import AbstractContextManager, nullcontext

import click

from stallproof.cli.options import Command
from stallproof.jobs.executor import Executor, InProcess
from stallproof.spec.errors import InputError

MAX_JOBS = 256


def job_options(command: Command) -> Command:
    """Adds `--jobs` and `--scheduler`."""
    jobs = click.option(
        "--jobs", type=click.IntRange(1, MAX_JOBS), default=1, metavar="N", help="Share the work among N processes."
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="Share the work among the workers of this Dask cluster."
    )
    return jobs(scheduler(command))


def open_executor(jobs: int, scheduler: str | None) -> AbstractContextManager[Executor]:
    if scheduler is not None:
        if jobs > 1:
            raise InputError("--jobs and --scheduler each say where the work runs. Give only one of them.")
        from stallproof.jobs.cluster import dask_cluster

        return dask_cluster(scheduler)
    if jobs > 1:
        from stallproof.jobs.local import local_processes

        return local_processes(jobs)
    return nullcontext(InProcess())
