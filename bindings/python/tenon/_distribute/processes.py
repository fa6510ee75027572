"""The Ray actors that host workers or shards: placing, starting and replacing them."""

import dataclasses
import logging
import math
import os
from collections.abc import Mapping
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from tenon import errors
from tenon.config import threading


@dataclasses.dataclass(frozen=True)
class Process:
    """A worker or a shard. `node` is Ray's id for its machine, and `memory_bytes` is resident."""

    role: str
    index: int
    node: str
    pid: int
    memory_bytes: int


class TenonHost:
    """Outlives what it hosts, so that a process that survives a fault need not start again."""

    def __init__(self, threads: int) -> None:
        threading.set_intra_op_parallelism_threads(threads)
        self._guest: Any = None

    def host(self, kind: type, *arguments: Any) -> None:
        self._guest = None  # There may be no room for two.
        self._guest = kind(*arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._guest, method)(*arguments)

    def describe(self, role: str, index: int) -> Process:
        with open("/proc/self/statm") as sizes:
            memory = int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return Process(role, index, ray.get_runtime_context().get_node_id(), os.getpid(), memory)


# Ray must never run a call twice, nor bring an actor back empty.
_RemoteHost = ray.remote(max_restarts=0, max_task_retries=0)(TenonHost)


def _is_news(record: logging.LogRecord) -> bool:
    """Ray logs a fault again for every call that was waiting behind it. The trainer reports it."""
    message = record.getMessage()
    return not (message.startswith("Unhandled error") and TenonHost.__name__ in message)


logging.getLogger("ray._private.worker").addFilter(_is_news)


def _listed(resources: Mapping[str, float], names: Any) -> str:
    return ", ".join(f"{resources.get(name, 0):g} {name}" for name in names)


class Pool:
    """All the processes of one role, spread over the nodes."""

    def __init__(
        self, role: str, count: int, resources: Mapping[str, float], threads: int, timeout: float
    ) -> None:
        self.role, self._timeout = role, timeout
        self._resources = {name: amount for name, amount in resources.items() if amount}
        self._threads = math.ceil(self._resources.get("CPU", threads))
        self._actors: list[Any] = [None] * count
        self._group = None
        if self._resources:
            self._group = ray.util.placement_group([self._resources] * count, strategy="SPREAD")

    def __len__(self) -> int:
        return len(self._actors)

    def start_missing(self) -> None:
        for index in (i for i, actor in enumerate(self._actors) if actor is None):
            others = dict(self._resources)
            options: dict[str, Any] = {
                "num_cpus": others.pop("CPU", 0),
                "num_gpus": others.pop("GPU", 0),
                "memory": others.pop("memory", None),
                "resources": others,
                "scheduling_strategy": "SPREAD",
            }
            if self._group is not None:
                options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(
                    self._group, index
                )
            self._actors[index] = _RemoteHost.options(**options).remote(self._threads)

    def await_start(self) -> None:
        calls = self.describe()
        if not ray.wait(calls, num_returns=len(calls), timeout=self._timeout)[1]:
            ray.get(calls)
            return
        message = f"{len(self)} {self.role}s did not start within {self._timeout:g} s"
        if self._group is None or ray.util.placement_group_table(self._group)["state"] == "CREATED":
            raise errors.DeadlineExceededError(None, None, message)
        names = self._resources
        message = (
            f"the cluster is too small: {message}. Each needs {_listed(names, names)} on one node; "
            f"the cluster has {_listed(ray.cluster_resources(), names)}, with "
            f"{_listed(ray.available_resources(), names)} free"
        )
        raise errors.ResourceExhaustedError(None, None, message)

    def describe(self) -> list[Any]:
        return [actor.describe.remote(self.role, i) for i, actor in enumerate(self._actors)]

    def forget_dead(self) -> list[str]:
        """Returns the names of those that have died. The others have finished all their calls."""
        dead = []
        for index, actor in enumerate(self._actors):
            try:
                if actor is not None:
                    ray.get(actor.describe.remote(self.role, index))
            except ray.exceptions.RayError:
                ray.kill(actor)
                self._actors[index] = None
                dead.append(f"{self.role} {index}")
        return dead

    def host(self, index: int, kind: type, *arguments: Any) -> Any:
        return self._actors[index].host.remote(kind, *arguments)

    def call(self, index: int, method: str, *arguments: Any, results: int = 1) -> list[Any]:
        """Returns references. Arguments that are references reach it straight from their makers."""
        call = self._actors[index].call
        if results == 1:
            return [call.remote(method, *arguments)]
        return list(call.options(num_returns=results).remote(method, *arguments))

    def call_all(self, method: str, *arguments: Any) -> list[Any]:
        return [self.call(index, method, *arguments)[0] for index in range(len(self))]

    def close(self) -> None:
        for actor in self._actors:
            if actor is not None:
                ray.kill(actor)
        if self._group is not None:
            ray.util.remove_placement_group(self._group)
