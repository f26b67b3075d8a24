"""Where a table's partitions come from: a recipe, a step after another source, or memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from sigsim.errors import SigsimError
from sigsim.runtime.engine import active_client, compute
from sigsim.runtime.memory import worker_bytes
from sigsim.runtime.progress import wait_with_progress
from sigsim.runtime.readiness import prepare
from sigsim.runtime.tasks import constant, mapped, resident, stage, task, tasks
from sigsim.table.group import Group
from sigsim.table.partition import Partition
from sigsim.table.placement import even_holders, groups_of

if TYPE_CHECKING:
    from distributed import Client, Future

MERGE_FAN_IN = 8
RECENT_BYTES = 1 << 20

Result = TypeVar("Result")


class Needs(NamedTuple):
    """What a computation reads besides the ids. A partition may hold more."""

    columns: tuple[str, ...] = ()
    signatures: bool = True
    tuned: bool = True  # in the layout that is searched fastest, which takes time to make


class Source:
    resident = False
    host_bound = False  # its partitions are read from files, or copied to the GPU
    has_negatives: bool | None = None  # once it is known

    def __init__(self, count: int, *, gpu: bool, lengths: Sequence[int] | None = None) -> None:
        self.count, self.gpu, self.known_lengths = count, gpu, lengths

    def partitions(self, needs: Needs) -> list[Delayed]:
        raise NotImplementedError

    def compute(self, tasks: Sequence[Delayed], *, to_host: bool = True) -> tuple[Any, ...]:
        """For tasks on its partitions."""
        return compute(tasks, gpu=self.gpu, host_bound=self.host_bound, to_host=to_host)

    def lengths(self) -> Sequence[int]:
        if self.known_lengths is None:
            parts = self.partitions(Needs(signatures=False))
            self.known_lengths = self.compute(mapped("count", _rows, parts))
        return self.known_lengths

    def reduce(
        self,
        name: str,
        function: Callable[[Group], Result],
        merge: Callable[[Sequence[Result]], Result],
        needs: Needs,
    ) -> Result:
        """Apply `function` to groups of partitions, each in order, and merge the results."""
        shared = constant("request", function)  # sent once
        return self.compute([self.reduction(name, shared, merge, needs)])[0]

    def reduction(
        self, name: str, function: Delayed, merge: Callable[..., Any], needs: Needs
    ) -> Delayed:
        """`reduce` as a task, for a function that is itself the result of one."""
        return merged(merge, self._group_tasks(name, function, needs))

    def _group_tasks(self, name: str, function: Delayed, needs: Needs) -> list[Delayed]:
        return on_each(name, function, self.partitions(needs))

    def estimated_bytes(self) -> float:
        """Of all blocks, going by the longest partition."""
        lengths = self.lengths()
        longest = self.partitions(Needs())[int(np.argmax(lengths))]
        ((rows, size),) = compute([task("measure", _measure, longest)], gpu=self.gpu)
        return size * sum(lengths) / max(1, rows)

    def persist(self, needs: Needs) -> Source:
        parts = mapped("persist", Partition.detached, self.partitions(needs))
        if client := active_client():
            return OnCluster(client, client.compute(parts), gpu=self.gpu)
        return InProcess(self.compute(parts, to_host=False), gpu=self.gpu)


class Step(Source):
    """It changes each partition of another source."""

    def __init__(self, parent: Source, lengths: Sequence[int] | None = None) -> None:
        super().__init__(parent.count, gpu=parent.gpu, lengths=lengths)
        self._parent, self.host_bound = parent, parent.host_bound


class InProcess(Source):
    resident = True

    def __init__(self, parts: Sequence[Partition], *, gpu: bool) -> None:
        super().__init__(len(parts), gpu=gpu, lengths=[part.rows for part in parts])
        self._group = Group(parts)

    def partitions(self, needs: Needs) -> list[Delayed]:
        return [constant("resident", part) for part in self._group.parts]

    def _group_tasks(self, name: str, function: Delayed, needs: Needs) -> list[Delayed]:
        return [task(name, partial(_call_on, self._group), function)]

    def reduce(
        self,
        name: str,
        function: Callable[[Group], Result],
        merge: Callable[[Sequence[Result]], Result],
        needs: Needs,
    ) -> Result:
        # One task with its inputs at hand: a scheduler could only add to the five milliseconds.
        return function(self._group)

    def persist(self, needs: Needs) -> Source:
        return super().persist(needs) if active_client() else self


class OnCluster(Source):
    """Partitions that stay ordinary Dask results, so that they spill and are rebuilt if lost."""

    resident = True

    def __init__(self, client: Client, futures: Sequence[Future], *, gpu: bool) -> None:
        self._client, self._futures = client, futures
        wait_with_progress("persist", futures)
        measures = client.map(_measure, futures, key=f"measure-{uuid4().hex}")
        lengths, self._sizes = zip(*client.gather(measures), strict=True)
        super().__init__(len(futures), gpu=gpu, lengths=lengths)
        self._changes = prepare(client)
        self._spread()
        self._recent: list[Future] = []

    def partitions(self, needs: Needs) -> list[Delayed]:
        self._require_running()
        return resident(self._futures)

    def _group_tasks(self, name: str, function: Delayed, needs: Needs) -> list[Delayed]:
        return [task(name, _on_group, function, group) for group in self._current_groups()]

    def reduce(
        self,
        name: str,
        function: Callable[[Group], Result],
        merge: Callable[[Sequence[Result]], Result],
        needs: Needs,
    ) -> Result:
        on_group, groups = partial(_on_group, function), self._current_groups()
        # A client sends once in 10 ms. Releasing a result at once could hold up the next search,
        # so a small one is released here, just behind the next request.
        with stage(name):
            self._recent = futures = [
                self._client.submit(on_group, group, key=f"{name}-{uuid4().hex}")
                for group in groups
            ]
        results = self._client.gather(futures)
        if sizeof(results) > RECENT_BYTES:
            self._recent = []
        return results[0] if len(results) == 1 else merge(results)

    def persist(self, needs: Needs) -> Source:
        return self

    def _current_groups(self) -> list[list[Future]]:
        self._require_running()
        if self._changes != self._spread_after:
            self._spread()
        return self._groups

    def _spread(self) -> None:
        """Dask leaves each partition with whichever worker was free to read it."""
        from distributed import wait

        from sigsim.runtime.scheduler_plugin import move_results

        self._spread_after, keys = copy(self._changes), [future.key for future in self._futures]
        wait(self._futures)  # for any that are being rebuilt
        known, capacities = self._client.who_has(self._futures), worker_bytes(gpu=self.gpu)
        holders = [next(iter(known.get(key, ())), "") for key in keys]
        targets = even_holders(holders, self._sizes, capacities) if capacities else holders
        places = zip(keys, holders, targets, strict=True)
        if moves := {key: target for key, holder, target in places if holder != target}:
            self._client.run_on_scheduler(move_results, moves)
        groups = groups_of(targets, self._sizes, capacities)
        self._groups = [[self._futures[number] for number in group] for group in groups]

    def _require_running(self) -> None:
        if self._client.status != "running":
            raise SigsimError("this table was persisted on a cluster whose client is now closed")


def on_each(name: str, function: Delayed, parts: Sequence[Delayed]) -> list[Delayed]:
    """For a function of a `Group` that is itself the result of a task."""
    return tasks(name, ((_on_group, function, [part]) for part in parts))


def merged(merge: Callable[..., Any], level: list[Delayed]) -> Delayed:
    while len(level) > 1:
        firsts = range(0, len(level), MERGE_FAN_IN)
        level = mapped("merge", merge, (level[i : i + MERGE_FAN_IN] for i in firsts))
    return level[0]


def _on_group(function: Callable[[Group], Result], parts: Sequence[Partition]) -> Result:
    return function(Group(parts))


def _call_on(group: Group, function: Callable[[Group], Result]) -> Result:
    return function(group)


def _rows(part: Partition) -> int:
    return part.rows


def _measure(part: Partition) -> tuple[int, int]:
    return part.rows, part.block_bytes
