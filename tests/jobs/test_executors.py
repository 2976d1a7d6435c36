import os
import signal
import subprocess
import sys

import pytest

from stallproof.commands.common.executors import open_executor
from stallproof.spec.errors import InputError
from tests.jobs import work
from tests.jobs.harness import ENVIRONMENT, hung, is_running
from tests.support import eventually

everywhere = pytest.mark.parametrize("where", ["here", "processes", "dask"], indirect=True)
on_workers = pytest.mark.parametrize("where", ["processes", "dask"], indirect=True)

CAMPAIGN = """
import pathlib, signal, sys
from stallproof.commands.common.executors import open_executor
from tests.jobs import work
signal.signal(signal.SIGINT, signal.default_int_handler)
folder = pathlib.Path(sys.argv[1])
try:
    with open_executor(*{}) as executor:
        for index, _ in executor.map(work.hang_unless_none, [None, folder, folder, folder], "hanging"):
            print("ended", index, flush=True)
except KeyboardInterrupt:
    print("interrupted")
"""


def run(where, function, items):
    with open_executor(*where) as executor:
        return sorted(executor.map(function, items, "testing"))


@everywhere
def test_each_result_comes_once_with_its_index(where):
    with open_executor(*where) as executor:
        assert sorted(executor.map(work.square, range(30), "squares")) == [(n, n * n) for n in range(30)]
        assert list(executor.map(work.square, [], "nothing")) == []


@everywhere
def test_the_earliest_items_error_reaches_the_caller(where):
    with pytest.raises(InputError, match=r"^slow:7: is broken"):
        run(where, work.refuse, [("slow", 0.5), ("quick", 0)])


@everywhere
def test_jobs_see_the_working_directory_but_import_nothing_from_it(where, tmp_path, monkeypatch):
    (tmp_path / "queue.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    assert run(where, work.read, ["queue.py"]) == [(0, "raise SystemExit")]


@on_workers
def test_an_error_that_cannot_be_pickled_keeps_its_text(where):
    # Once Dask is imported, it teaches pickle such errors.
    with pytest.raises((RuntimeError, work.Unpicklable), match="this and that"):
        run(where, work.raise_unpicklable, [0])


@on_workers
def test_a_killed_process_loses_no_result(where, tmp_path):
    items = [(number, tmp_path / "killed", "self") for number in range(6)]
    assert run(where, work.kill_once, items) == [(n, n) for n in range(6)]
    assert (tmp_path / "killed").exists()


@on_workers
def test_a_job_that_kills_every_worker_is_an_error(where):
    with pytest.raises(InputError, match=r"job 1 of 2 \(testing\) lost its worker 4 times"):
        run(where, work.die, [0, 1])


@on_workers
def test_closing_the_iterator_stops_running_jobs_and_leaves_the_executor_usable(where, tmp_path):
    with open_executor(*where) as executor:
        results = executor.map(work.hang_unless_none, [None, tmp_path], "hanging")
        assert next(results) == (0, None)
        (pid,) = hung(tmp_path, 1)
        results.close()
        eventually(lambda: not is_running(pid))
        assert list(executor.map(work.square, [3], "squares")) == [(0, 9)]


@on_workers
@pytest.mark.parametrize(("sent", "last_words"), [(signal.SIGINT, "interrupted\n"), (signal.SIGKILL, "")])
def test_ending_the_command_leaves_no_process_and_no_traceback(where, tmp_path, sent, last_words):
    command = [sys.executable, "-c", CAMPAIGN.format(where), tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, start_new_session=True, **pipes) as campaign:
        try:
            assert campaign.stdout.readline() == "ended 0\n"
            pids = hung(tmp_path, 2)
        finally:
            os.killpg(campaign.pid, sent)  # a terminal signals the whole group
        assert campaign.communicate() == (last_words, "")
    eventually(lambda: not any(map(is_running, pids)))


def test_local_processes_are_reused_and_end_with_the_executor():
    pids = {pid for _, pid in run((2, None), work.own_id, range(10))}
    assert len(pids) <= 2
    assert os.getpid() not in pids
    assert not any(map(is_running, pids))


def test_jobs_and_scheduler_exclude_each_other():
    with pytest.raises(InputError, match="only one"):
        open_executor(2, "unused")


def test_the_default_imports_nothing_heavy():
    code = """
import sys
from stallproof.commands.common.executors import open_executor
with open_executor(1, None) as executor:
    list(executor.map(abs, [1], "one"))
print(sorted({"distributed", "rich.progress", "stallproof.jobs.process"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
