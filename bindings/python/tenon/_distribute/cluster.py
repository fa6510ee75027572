"""Starting a local Ray that keeps to loopback, or joining a cluster."""

import contextlib
import os
import socket
import time
import urllib.parse
from collections.abc import Iterator
from typing import Any

import ray

from tenon import errors

_LOOPBACK = "127.0.0.1"
# Ray's processes inherit these. Despite its name, the first makes Ray use loopback on any system,
# where it would otherwise learn its address by pointing a socket at a public DNS server.
QUIET_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# On finding a device that may be a TPU, Ray would ask a cloud's metadata server about it.
QUIET_RESOURCES = {"TPU": 0}
# What an HTTP/2 client says first. Ray's server answers with a frame of type 4.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"

_undo = contextlib.ExitStack()
_local_node: list[Any] = []


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    if not hasattr(owner, name):
        message = f"Ray {ray.__version__} has no {name}; install the one in tenon-runtime[ray]"
        raise errors.UnimplementedError(None, None, message)
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _without_guessing() -> contextlib.AbstractContextManager[None]:
    # Ray read the environment variable when it was imported.
    return _replaced(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Ray nodes that start in this block contact nothing else, if they have QUIET_RESOURCES."""
    node = ray._private.node.Node
    with (
        _environment(QUIET_ENVIRONMENT),
        _without_guessing(),
        # This process probes three clouds' metadata servers, even with the dashboard and usage
        # reports off, and no option leaves it out.
        _replaced(node, "start_api_server", lambda *args, **kwargs: None),
        _replaced(node, "start_monitor", lambda *args, **kwargs: None),
    ):
        yield


def _greet(host: str, port: int, seconds: float) -> None:
    with socket.create_connection((host, port), seconds) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
            return
        connection.sendall(_GREETING)
        with connection.makefile("rb") as reply:
            if reply.read(4)[3:] != b"\x04":
                raise ConnectionError("what listens there is not Ray")


def _await_answer(address: str, timeout: float) -> None:
    """Ray itself would try for many minutes."""
    parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
    if not parts.hostname or not parts.port:
        raise ValueError(f"a Ray cluster's address is 'host:port' or 'auto', not {address!r}")
    deadline = time.monotonic() + timeout
    while True:
        try:
            return _greet(parts.hostname, parts.port, max(deadline - time.monotonic(), 0.1))
        except OSError as error:
            if time.monotonic() >= deadline:
                message = f"no Ray cluster answered at {address} within {timeout:g} s: {error}"
                raise errors.UnavailableError(None, None, message) from None
        time.sleep(0.1)


def _join(address: str, timeout: float, options: dict[str, Any]) -> None:
    try:
        if address == "auto":
            address = ray._private.services.get_ray_address_from_environment(address, None)
        _await_answer(address, timeout)
        ray.init(address, **options)
    except ConnectionError as error:
        message = f"cannot join the Ray cluster at {address}: {error}"
        raise errors.UnavailableError(None, None, message) from error


def init(address: str | None = None, *, timeout: float = 60, **options: Any) -> None:
    """Starts a local Ray, or joins the cluster at `address`.

    A local Ray listens on loopback and contacts nothing else. It has no dashboard, reports no
    usage, and ends with this process.

    Args:
        address: "host:port", or "auto" for the cluster that this machine is part of.
        timeout: The seconds to wait for the cluster, before raising UnavailableError.
        **options: For `ray.init`, such as `num_cpus`, `object_store_memory` or `runtime_env`.
    """
    if ray.is_initialized():
        raise RuntimeError("this process already uses Ray; call tenon.distribute.shutdown() first")
    shutdown()
    with contextlib.ExitStack() as stack:
        if address in (None, "local"):
            stack.enter_context(loopback_only())
            options["resources"] = {**QUIET_RESOURCES, **(options.get("resources") or {})}
            ray.init("local", include_dashboard=False, _node_ip_address=_LOOPBACK, **options)
            _local_node.append(_node())
        else:
            stack.enter_context(_without_guessing())
            stack.enter_context(_environment({"RAY_USAGE_STATS_ENABLED": "0"}))
            _join(str(address), timeout, options)
        _undo.push(stack.pop_all())


def _node() -> Any:
    return ray.get_runtime_context().get_node_id()


def is_local() -> bool:
    """Whether the Ray in use is one that `init` started."""
    return ray.is_initialized() and _node() in _local_node


def shutdown() -> None:
    """Stops the local Ray, or leaves the cluster. Trainers cannot be used afterwards."""
    if ray.is_initialized():
        ray.shutdown()
    _local_node.clear()
    _undo.close()
