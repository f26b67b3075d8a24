"""Where a table's partitions come from: a recipe, a step after another source, or memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.task_spec import List, Task, TaskRef

from sigsim.errors import SigsimError
from sigsim.runtime.engine import active_client, compute
from sigsim.runtime.memory import worker_bytes
from sigsim.runtime.progress import wait_with_progress
from sigsim.table.group import Group
from sigsim.table.partition import Partition

if TYPE_CHECKING:
    from distributed import Client, Future

MERGE_FAN_IN = 8
RECENT_BYTES = 1 << 20
GROUP_SHARE = 4  # a task's resident partitions take at most 1/4 of its worker's memory

Result = TypeVar("Result")


class Needs(NamedTuple):
    """What a computation reads besides the ids. A partition may hold more."""

    columns: tuple[str, ...] = ()
    signatures: bool = True
    tuned: bool = True  # in the layout that is searched fastest, which takes time to make


def task(name: str, function: Callable[..., Any], *dependencies: Any) -> Delayed:
    """A Dask task. Data bound into `function` is neither hashed nor searched for collections."""
    key = f"{name}-{uuid4().hex}"
    inputs = [
        each for given in dependencies for each in (given if isinstance(given, list) else [given])
    ]
    if not all(isinstance(each, Delayed) for each in inputs):
        return delayed(function, name=name)(*dependencies, dask_key_name=key)
    # Several times faster: `delayed` optimises each argument's graph before any task can start.
    references = [
        List(*(TaskRef(each.key) for each in given))
        if isinstance(given, list)
        else TaskRef(given.key)
        for given in dependencies
    ]
    layer: dict[Any, Task] = {key: Task(key, function, *references)}
    return Delayed(key, HighLevelGraph.from_collections(key, layer, inputs))


def blocks_of(array: Any) -> list[Delayed]:
    """Of a Dask array, in C order."""
    blocks = list(array.to_delayed().ravel())
    if not active_client():
        return blocks
    from distributed import futures_of

    # Optimising drops the futures of an array that is persisted, and the cluster then frees it.
    if not futures_of(array):
        return blocks
    layer = f"blocks-{uuid4().hex}"
    graph = HighLevelGraph.from_collections(layer, {**array.dask.cull({b.key for b in blocks})})
    return [Delayed(block.key, graph, layer=layer) for block in blocks]


def call_all(name: str, functions: Sequence[Callable[[], Result]]) -> Sequence[Result]:
    """As tasks on the host; a single one is not worth a scheduler."""
    if len(functions) == 1:
        return [functions[0]()]
    return compute([task(name, function) for function in functions], gpu=False)


def kept(tasks: Sequence[Delayed], *, gpu: bool) -> list[Delayed]:
    """Tasks that give the same results without computing them again."""
    if client := active_client():
        return [task("resident", _identity, future) for future in client.compute(list(tasks))]
    return [constant("resident", result) for result in compute(tasks, gpu=gpu)]


def constant(name: str, value: object) -> Delayed:
    return task(name, partial(_identity, value))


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
            self.known_lengths = self.compute([task("count", _rows, part) for part in parts])
        return self.known_lengths

    def reduce(
        self,
        name: str,
        function: Callable[[Group], Result],
        merge: Callable[[Sequence[Result]], Result],
        needs: Needs,
    ) -> Result:
        """Apply `function` to groups of partitions, each in order, and merge the results."""
        shared = constant(f"{name}-request", function)  # sent once
        return self.compute([self.reduction(name, shared, merge, needs)])[0]

    def reduction(
        self, name: str, function: Delayed, merge: Callable[..., Any], needs: Needs
    ) -> Delayed:
        """`reduce` as a task, for a function that is itself the result of one."""
        level = self._group_tasks(name, function, needs)
        while len(level) > 1:
            firsts = range(0, len(level), MERGE_FAN_IN)
            level = [task("merge", merge, level[i : i + MERGE_FAN_IN]) for i in firsts]
        return level[0]

    def _group_tasks(self, name: str, function: Delayed, needs: Needs) -> list[Delayed]:
        return [task(name, _on_group, function, [part]) for part in self.partitions(needs)]

    def estimated_bytes(self) -> float:
        """Of all blocks, going by the longest partition."""
        lengths = self.lengths()
        longest = self.partitions(Needs())[int(np.argmax(lengths))]
        ((rows, size),) = compute([task("measure", _measure, longest)], gpu=self.gpu)
        return size * sum(lengths) / max(1, rows)

    def persist(self, needs: Needs) -> Source:
        parts = [task("persist", Partition.detached, part) for part in self.partitions(needs)]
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
        lengths, sizes = zip(*client.gather(client.map(_measure, futures)), strict=True)
        super().__init__(len(futures), gpu=gpu, lengths=lengths)
        self._groups = self._group_by_worker(sizes)
        self._recent: list[Future] = []

    def partitions(self, needs: Needs) -> list[Delayed]:
        self._require_running()
        return [task("resident", _identity, future) for future in self._futures]

    def _group_tasks(self, name: str, function: Delayed, needs: Needs) -> list[Delayed]:
        self._require_running()
        return [task(name, _on_group, function, group) for group in self._groups]

    def reduce(
        self,
        name: str,
        function: Callable[[Group], Result],
        merge: Callable[[Sequence[Result]], Result],
        needs: Needs,
    ) -> Result:
        self._require_running()
        on_group = partial(_on_group, function)
        # A client sends once in 10 ms. Releasing a result at once could hold up the next search,
        # so a small one is released here, just behind the next request.
        self._recent = futures = [
            self._client.submit(on_group, group, key=f"{name}-{uuid4().hex}")
            for group in self._groups
        ]
        results = self._client.gather(futures)
        if sizeof(results) > RECENT_BYTES:
            self._recent = []
        return results[0] if len(results) == 1 else merge(results)

    def persist(self, needs: Needs) -> Source:
        return self

    def _group_by_worker(self, sizes: Sequence[int]) -> list[list[Future]]:
        """Few tasks, since each costs about 2 ms. Dask runs a task where its inputs are."""
        holders = self._client.who_has(self._futures)
        capacities = worker_bytes(gpu=self.gpu)
        groups: list[list[Future]] = []
        filling: dict[str, tuple[list[Future], int]] = {}
        for future, size in zip(self._futures, sizes, strict=True):
            worker = next(iter(holders.get(future.key, ())), "")
            group, held = filling.get(worker, ([], 0))
            if not group or held + size > capacities.get(worker, 0) // GROUP_SHARE:
                groups.append(group := [])
                held = 0
            group.append(future)
            filling[worker] = group, held + size
        return groups

    def _require_running(self) -> None:
        if self._client.status != "running":
            raise SigsimError("this table was persisted on a cluster whose client is now closed")


def _identity(value: Result) -> Result:
    return value


def _on_group(function: Callable[[Group], Result], parts: Sequence[Partition]) -> Result:
    return function(Group(parts))


def _call_on(group: Group, function: Callable[[Group], Result]) -> Result:
    return function(group)


def _rows(part: Partition) -> int:
    return part.rows


def _measure(part: Partition) -> tuple[int, int]:
    return part.rows, part.block_bytes
