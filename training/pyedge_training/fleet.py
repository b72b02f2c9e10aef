"""Moving one model to many instruments, on local cores or a Dask cluster."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import joblib
import torch
from threadpoolctl import threadpool_limits

from pyedge.errors import InputError
from pyedge.model import Model
from pyedge.model_file import pack, unpack
from pyedge.recalibration.report import Report
from pyedge.samples import Samples
from pyedge_training.new_line import move

_alone = threading.Lock()  # thread counts and PyTorch's seed belong to the whole process


@dataclass(frozen=True)
class Transferred:
    content: bytes  # the model file; empty if there is a `problem`
    report: Report | None
    problem: str = ""


def transfer_to_each(
    model: Model,
    instruments: Mapping[str, Samples],
    strategy: str = "6",
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
) -> dict[str, Transferred]:
    """One instrument's bad data does not stop the others. `cluster` is a scheduler's address."""
    content = pack(model)
    calls = (joblib.delayed(_transfer)(content, s, strategy, seed) for s in instruments.values())
    if cluster is None:
        count = min(jobs or joblib.cpu_count(), len(instruments))
        return dict(zip(instruments, joblib.Parallel(max(count, 1))(calls), strict=True))
    with _on_cluster(cluster):
        return dict(zip(instruments, joblib.Parallel(jobs or -1, batch_size=1)(calls), strict=True))


@contextmanager
def _on_cluster(address: str) -> Iterator[None]:
    from distributed import Client

    try:
        client = Client(address, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}). Write it as tcp://host:8786."
        ) from error
    with client, joblib.parallel_config(backend="dask", wait_for_workers_timeout=60):
        yield


def _transfer(content: bytes, samples: Samples, strategy: str, seed: int) -> Transferred:
    """On one thread, so that sums keep their order and the result is the same wherever it runs."""
    with _alone, threadpool_limits(1):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            model, report = move(unpack(content, "the model")[0], samples, None, strategy, seed)
            return Transferred(pack(model), report)
        except InputError as error:
            return Transferred(b"", None, str(error))
        finally:
            torch.set_num_threads(threads)
