"""Dask tasks, named for their stage."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from typing import Any, TypeVar
from uuid import uuid4

import dask
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from sigsim.redaction import plain_error
from sigsim.runtime.engine import active_client, compute

Result = TypeVar("Result")


def task(name: str, function: Callable[..., Any], *dependencies: Any) -> Delayed:
    """Data bound into `function` is neither hashed nor searched for collections."""
    with stage(name):
        return _task(name, uuid4().hex, None, function, *dependencies)


def tasks(name: str, calls: Iterable[Sequence[Any]]) -> list[Delayed]:
    """For each function with its dependencies. A cluster shows and queues them as one group."""
    token, calls = uuid4().hex, list(calls)  # now, as their tasks belong to other stages
    with stage(name):
        return [_task(name, token, number, *call) for number, call in enumerate(calls)]


def mapped(name: str, function: Callable[..., Any], inputs: Iterable[Any]) -> list[Delayed]:
    return tasks(name, ((function, each) for each in inputs))


def stage(name: str) -> AbstractContextManager[object]:
    """Tasks that are made meanwhile join the stage's span, within the caller's own if any."""
    if not active_client():
        return nullcontext()
    outer = dask.get_annotations().get("span")
    return dask.annotate(span=_span(name, outer and outer["ids"]))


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
    return compute(tasks(name, zip(functions)), gpu=False)


def kept(given: Sequence[Delayed], *, gpu: bool) -> list[Delayed]:
    """Tasks that give the same results without computing them again."""
    if client := active_client():
        return resident(client.compute(list(given)))
    return [constant("resident", result) for result in compute(given, gpu=gpu)]


def resident(futures: Iterable[Any]) -> list[Delayed]:
    return [task("resident", _identity, future) for future in futures]


def constant(name: str, value: object) -> Delayed:
    return task(name, partial(_identity, value))


def _task(
    name: str, token: str, number: int | None, function: Callable[..., Any], *dependencies: Any
) -> Delayed:
    function = partial(_keeping_secrets, function) if active_client() else function
    group = f"{name}-{token}"
    layer = group if number is None else f"{group}-{number}"
    inputs = [
        each for given in dependencies for each in (given if isinstance(given, list) else [given])
    ]
    if not all(isinstance(each, Delayed) for each in inputs):
        return delayed(function, name=name)(*dependencies, dask_key_name=layer)
    # Several times faster: `delayed` optimises each argument's graph before any task can start.
    references = [
        List(*(TaskRef(each.key) for each in given))
        if isinstance(given, list)
        else TaskRef(given.key)
        for given in dependencies
    ]
    key: Any = group if number is None else (group, number)
    graph = HighLevelGraph.from_collections(layer, {key: Task(key, function, *references)}, inputs)
    return Delayed(key, graph, layer=layer)


def _keeping_secrets(function: Callable[..., Result], *inputs: Any) -> Result:
    """A worker logs a task's error in full, and sends it on."""
    try:
        return function(*inputs)
    except Exception as error:
        if error.__suppress_context__:  # `from None` only hides it, and it would be sent along
            error.__context__ = None
        if (plain := plain_error(error)) is None:
            raise
    raise plain  # outside the handler, or the original would go along


@lru_cache(256)
def _span(name: str, outer: tuple[str, ...] | None) -> Any:
    """Kept for each `outer` span: `span` makes a new one, and a scheduler never forgets any."""
    from distributed import span

    with span(name):
        return dask.get_annotations()["span"]


def _identity(value: Result) -> Result:
    return value
