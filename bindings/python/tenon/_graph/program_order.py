"""Control edges that make stateful operations run in the order in which Python made them.

Tenon's engine would keep that order anyway, but TensorFlow, which runs what we export, would not.
"""

import collections
import re
from collections.abc import Iterable

from tenon import dtypes
from tenon._graph.operation import Operation

# They change no resource, so they may pass each other, and need not run if nothing reads them.
_READERS = frozenset(
    "ReadVariableOp ResourceGather ResourceGatherNd VariableShape VarIsInitializedOp "
    "LookupTableFindV2 LookupTableSizeV2 LookupTableExportV2 "
    "KvResourceGatherById KvResourceExport KvVariableShape EVGetFrequency EVGetVersion".split()
)
# Each keeps a stream of its own, which nothing else can observe.
_RANDOM = re.compile("Random|TruncatedNormal|Multinomial|CandidateSampler|SampleDistorted")
_CALLS = frozenset(["StatefulPartitionedCall", "If", "Case", "While", "_Callback"])

# A resource, by the tensor that first gave it. None is the world outside: files, standard error.
_Resource = tuple[int, int] | None


def _resources(op: Operation) -> list[_Resource]:
    found: list[_Resource] = []
    for tensor in op.inputs:
        if tensor.dtype is dtypes.resource:
            while tensor.op.type == "Identity":
                tensor = tensor.op.inputs[0]
            found.append(tensor._endpoint)
    makes_resource = any(output.dtype is dtypes.resource for output in op.outputs)
    if op.type in _CALLS or not (found or makes_resource or _RANDOM.search(op.type)):
        found.append(None)
    return found


def add_control_edges(operations: Iterable[Operation]) -> list[Operation]:
    """Orders the uses of each resource, and returns the operations that must run for effect."""
    last_write: dict[_Resource, Operation] = {}
    reads_since: dict[_Resource, list[Operation]] = collections.defaultdict(list)
    effects = []
    for op in operations:
        if not op._is_stateful or not (resources := dict.fromkeys(_resources(op))):
            continue
        earlier = [last_write[resource] for resource in resources if resource in last_write]
        for resource in resources:
            if op.type in _READERS:
                reads_since[resource].append(op)
            else:
                earlier += reads_since.pop(resource, ())
                last_write[resource] = op
        if op.type not in _READERS:
            effects.append(op)
        present = set(op.control_inputs)
        for each in dict.fromkeys(earlier):
            if each not in present:
                op._add_control_input(each)
    return effects
