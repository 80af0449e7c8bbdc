"""A sweep as a Slurm job array, through submitit."""

import hashlib
import re
import shutil
import signal
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from avrcore import UserError
from avrcore.cli import say
from avrcore.runs import cache_folder
from avrcore_lab.sweep.local import Outcome
from avrcore_lab.sweep.plan import Planned
from avrcore_lab.sweep.task import Task

POLL_SECONDS = 1
MAX_REQUEUES = 20


class Resuming(submitit.helpers.Checkpointable):
    """On SIGUSR2, which warns of the time limit or of pre-emption, the run saves and submitit requeues it.

    SIGTERM may mean pre-emption or `scancel`, and only Slurm knows which. So the run saves and goes on, until
    it is requeued or killed. A job that exited instead would count as ended, and never be queued again.
    """

    def __call__(self, task: Task, device: str) -> str | None:
        terminated: list[int] = []
        signal.signal(signal.SIGTERM, lambda number, _: terminated.append(number))
        while True:
            terminated.clear()
            try:
                error = task.perform(device)
            except KeyboardInterrupt:
                if not terminated:
                    raise
            else:
                # The signal also ends the processes that pack data, which is no fault of the run's.
                if not (error and terminated):
                    return error


class Slurm:
    """Each run asks for one GPU, four cores and a day, unless sbatch options say otherwise."""

    def __init__(self, devices: Sequence[str], jobs: int | None, options: Sequence[str]) -> None:
        if list(devices) not in ([], ["cuda"], ["cpu"]):
            raise UserError("--device: Slurm chooses each run's GPU. Give cuda or cpu, once.")
        self.on_cpu, self.jobs = "cpu" in devices, jobs
        self.options = {"cpus_per_task": "4", "time": "24:00:00"}
        for option in options:
            if not (found := re.fullmatch(r"(?:--)?([a-z][a-z_-]*)=([^\r\n]+)", option)):
                raise UserError(f"--sbatch {option}: write it as KEY=VALUE, such as partition=gpu.")
            self.options[found[1].replace("-", "_")] = found[2]
        if not self.on_cpu and not any(key.startswith(("gres", "gpus")) for key in self.options):
            self.options["gpus_per_node"] = "1"

    def executor(self, logs: Path) -> submitit.Executor:
        if not shutil.which("sbatch") or not shutil.which("srun"):
            raise UserError("--slurm: sbatch and srun are not on the PATH. Run it on a cluster's login node.")
        executor = submitit.SlurmExecutor(_without_patterns(logs), max_num_timeout=MAX_REQUEUES)
        executor.update_parameters(
            job_name="avrcore",
            array_parallelism=self.jobs or 256,
            additional_parameters={"requeue": True, **self.options},
        )
        return executor

    def perform(self, runs: Sequence[Planned], logs: Path) -> Generator[Outcome]:
        tasks, device = [run.task for run in runs], "cpu" if self.on_cpu else "cuda"
        try:
            jobs = self.executor(logs).map_array(Resuming(), tasks, [device] * len(tasks))
        except FailedJobError as error:
            raise UserError(
                f"Slurm refused the jobs: {str(error).strip()}\nCheck the --sbatch options."
            ) from error
        say(f"Submitted {len(jobs)} job(s), from {jobs[0].job_id}. Ctrl-C cancels them.")
        waiting: dict[Any, Planned] = dict(zip(jobs, runs, strict=True))
        try:
            while waiting:
                time.sleep(POLL_SECONDS)
                for job in [job for job in waiting if job.done()]:
                    yield waiting.pop(job), _error(job), logs / job.paths.stderr.name
        finally:
            for job in waiting:
                job.cancel(check=False)


def _without_patterns(logs: Path) -> Path:
    """Another name for a folder, if Slurm and submitit would read its own as a pattern such as ``%j``."""
    signs = {"%", "\\"}
    if not signs & set(str(logs := logs.absolute())):
        return logs
    link = cache_folder().absolute() / f"slurm-{hashlib.sha256(bytes(logs)).hexdigest()[:16]}"
    if signs & set(str(link)):
        raise UserError(f"{logs}: Slurm cannot write logs to a path with % or \\. Choose another --out.")
    logs.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(logs)
    return link


def _error(job: Any) -> str | None:
    try:
        return job.result()
    except UncompletedJobError:
        return f"job {job.job_id} ended as {job.state}"
