"""The library that fits an estimator: scikit-learn on the CPU, and cuML or cuml.dask on the GPU."""

import os
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from operator import methodcaller
from typing import Any

import dask
import dask.array as da

from sigsim.errors import DeviceError
from sigsim.ml.stages import gathered
from sigsim.runtime.devices import this_machine
from sigsim.runtime.engine import active_client
from sigsim.runtime.progress import busy
from sigsim.table.table import Table

ERRORS_ONLY = 2  # for `verbose`: cuML logs to standard output, where a command writes its result
SHUFFLE = "dataframe.shuffle.method"


def require_backend(table: Table, name: str) -> None:
    """Call this before the work that leads up to a fit."""
    if not table.device.gpu:
        return
    machine = this_machine()
    missing = find_spec("cuml") is None and f"install sigsim's {machine.extra} extra"
    if problem := machine.problem or missing:
        raise DeviceError(
            f"{name} on the GPU needs cuML in this process: {problem}, or use device='cpu'"
        )


def estimator_class(table: Table, module: str, name: str) -> Any:
    """Of one device."""
    return getattr(import_module(f"{'cuml' if table.device.gpu else 'sklearn'}.{module}"), name)


def is_distributed(table: Table) -> bool:
    return table.device.gpu and active_client() is not None


def fitted(table: Table, module: str, name: str, *arrays: da.Array, **parameters: Any) -> Any:
    """An estimator of one device. Unless cuml.dask fits it, the arrays are gathered here first."""
    with busy(name):
        return _fitted(table, module, name, arrays, parameters)


def _fitted(
    table: Table, module: str, name: str, arrays: Sequence[da.Array], parameters: dict[str, Any]
) -> Any:
    if not is_distributed(table):
        estimator = estimator_class(table, module, name)(**parameters)
        return estimator.fit(*(gathered(table, array) for array in arrays))
    estimator = distributed_class(module, name)(**parameters)
    client = active_client()
    assert client is not None
    cards = client.run(_ready_card)
    chosen = list({card: worker for worker, card in sorted(cards.items())}.values())
    if len(chosen) == len(cards):
        return estimator.fit(*arrays).get_combined_model()
    # NCCL refuses two ranks on one card, so the blocks go to one worker of each.
    copies = [array.map_blocks(methodcaller("view"), meta=array._meta) for array in arrays]
    with dask.annotate(workers=chosen):
        return estimator.fit(*client.persist(copies, workers=chosen)).get_combined_model()


def distributed_class(module: str, name: str) -> Any:
    with dask.config.set({SHUFFLE: dask.config.get(SHUFFLE, None)}):  # the import changes it
        return getattr(import_module(f"cuml.dask.{module}"), name)


def _ready_card() -> bytes:
    """The worker's GPU. RAFT ranks workers by a variable that only dask-cuda's are sure to have."""
    import cupy

    card = cupy.cuda.Device().id
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", str(card))
    return cupy.cuda.runtime.getDeviceProperties(card)["uuid"]
