"""A Dask graph that is built a task at a time."""

import uuid
from collections.abc import Callable, Mapping
from itertools import count
from typing import TYPE_CHECKING, TypeVar

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, GraphNode, Task, TaskRef
from dask.typing import Key

import artex_scale
from artex_scale.core.errors import RunStoppedError

if TYPE_CHECKING:
    import dask.array

Value = TypeVar("Value")


class Graph:
    """Tasks by key. Without a `token` the keys are new, as those of tasks that write must be."""

    def __init__(self, token: str | None = None) -> None:
        self.token = token or uuid.uuid4().hex
        self.tasks: dict[Key, GraphNode] = {}
        #: The tasks whose results the caller is to be told.
        self.wanted: list[Key] = []
        self._arrays: list[dask.array.Array] = []
        self._shared: dict[int, TaskRef] = {}
        self._numbers = count()

    def __len__(self) -> int:
        return len(self.tasks) + sum(len(array.dask) for array in self._arrays)

    def add(
        self, name: str, function: Callable[..., object] | TaskRef, *arguments: object
    ) -> TaskRef:
        """A task that shows as `name` on the dashboard. Arguments may be the results of others."""
        key = f"{name}-{self.token}", next(self._numbers)
        self.tasks[key] = Task(key, _call, artex_scale.__version__, function, *arguments)
        return TaskRef(key)

    def share(self, name: str, value: object) -> TaskRef:
        """Stands for `value` among the arguments of tasks, so that a worker is sent it once."""
        if id(value) not in self._shared:
            key = f"{name}-{self.token}", next(self._numbers)
            self.tasks[key], self._shared[id(value)] = DataNode(key, value), TaskRef(key)
        return self._shared[id(value)]

    def array_name(self, name: str) -> str:
        """A name of its own for a Dask array that is to be part of this graph."""
        return f"{name}-{self.token}{next(self._numbers)}"

    def chunk(self, array: "dask.array.Array", *index: int) -> TaskRef:
        """The task that gives one chunk of a Dask array, whose graph becomes part of this one."""
        if not self._arrays or self._arrays[-1] is not array:
            self._arrays.append(array)
        return TaskRef((array.name, *index))

    def layers(self) -> HighLevelGraph:
        """These tasks as the layer `token`, on top of the arrays that they depend on."""
        return HighLevelGraph.from_collections(self.token, self.tasks, self._arrays)  # type: ignore[arg-type]

    def needed(self) -> Mapping[Key, object]:
        """The `wanted` tasks, and all that they depend on."""
        return self.layers().cull(self.wanted).to_dict() if self._arrays else self.tasks


def _call(version: str, function: Callable[..., Value], *arguments: object) -> Value:
    if version != artex_scale.__version__:  # a worker may have joined after the run began
        raise RunStoppedError(
            f"A worker has artex-scale {artex_scale.__version__}: install {version} there."
        )
    return function(*arguments)
