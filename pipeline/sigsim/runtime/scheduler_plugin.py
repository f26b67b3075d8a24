"""What runs on the scheduler: news of workers, metrics for Prometheus, and moves of blocks."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sigsim.runtime.rates import METRICS

TOPIC = "sigsim-workers"


class Reporter(SchedulerPlugin):
    name, idempotent = "sigsim", True

    async def start(self, scheduler: Scheduler) -> None:
        _collector().scheduler = scheduler

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        scheduler.log_event(TOPIC, {"worker": worker, "left": False})

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        scheduler.log_event(TOPIC, {"worker": worker, "left": True})


class _Rates(Collector):
    scheduler: Scheduler | None = None

    def collect(self) -> Iterator[Metric]:
        for name, meaning in METRICS.items():
            kind = GaugeMetricFamily if name.endswith("second") else CounterMetricFamily
            family = kind(f"sigsim_{name}", meaning, labels=["worker"])
            for worker in self.scheduler.workers.values() if self.scheduler else ():
                family.add_metric([worker.address], worker.metrics.get(name, 0))
            yield family


@cache
def _collector() -> _Rates:
    """One a process, as the registry is, though schedulers come and go."""
    REGISTRY.register(collector := _Rates())
    return collector


def stall(dask_scheduler: Scheduler) -> list[int] | None:
    """None if any worker can work. Otherwise, the bytes that each paused one has yet to spill."""
    workers = dask_scheduler.workers.values()
    if any(worker.status.name != "paused" or worker.executing for worker in workers):
        return None
    return [worker.memory.managed for worker in workers]


async def move_results(targets: Mapping[Any, str], dask_scheduler: Scheduler) -> None:
    """As `rebalance` does, which cannot see a GPU's memory. What fails to move stays."""
    wanted: defaultdict[str, dict[Any, list[str]]] = defaultdict(dict)

    def holders(key: Any) -> list[str]:
        state = dask_scheduler.tasks.get(key)
        return [worker.address for worker in (state and state.who_has) or ()]

    for key, target in targets.items():
        if target in dask_scheduler.workers and (sources := holders(key)):
            wanted[target][key] = sources

    async def move(target: str) -> None:
        for key, sources in wanted[target].items():  # one at a time, so that it can spill
            await dask_scheduler.gather_on_worker(target, {key: sources})
            if target in holders(key):
                for source in set(holders(key)) - {target}:
                    dask_scheduler.request_remove_replicas(source, [key], stimulus_id="sigsim-move")

    await asyncio.gather(*map(move, wanted))
