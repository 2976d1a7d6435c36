"""Where a command's jobs run, by `--jobs` and `--scheduler`."""

from contextlib import AbstractContextManager, nullcontext

from stallproof.jobs.executor import Executor, InProcess
from stallproof.spec.errors import InputError


def open_executor(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Executor]:
    jobs = jobs or 1
    if scheduler is not None:
        if jobs > 1:
            raise InputError("--jobs and --scheduler each say where the work runs. Give only one of them.")
        from stallproof.jobs.cluster import dask_cluster

        return dask_cluster(scheduler)
    if jobs > 1:
        from stallproof.jobs.local import local_processes

        return local_processes(jobs)
    return nullcontext(InProcess())
