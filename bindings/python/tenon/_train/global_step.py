"""The variable that counts a graph's training steps."""

from typing import Any

from tenon import dtypes
from tenon._core import context
from tenon._core.tensor import Tensor
from tenon._core.variable import Variable, VariableAggregation
from tenon._train import initializers
from tenon._train.variable_scope import get_variable

_KEY = "global_step"


def assert_global_step(global_step_tensor: Any) -> None:
    """Raises TypeError unless it is a variable or tensor that holds one integer."""
    step = global_step_tensor
    if not isinstance(step, Variable | Tensor):
        raise TypeError(f"the global step must be a Variable or a Tensor, not {step!r}")
    if not step.dtype.base_dtype.is_integer or step.shape.rank not in (0, None):
        raise TypeError(f"the global step must be an integer scalar, not {step!r}")


def get_global_step(graph: Any = None) -> Any:
    """The member of the collection `global_step`, else the tensor of that name, else None."""
    graph = graph or context.get_default_graph()
    steps = graph.get_collection(_KEY)
    if len(steps) > 1:
        return None
    try:
        step = steps[0] if steps else graph.get_tensor_by_name(f"{_KEY}:0")
    except KeyError:
        return None
    assert_global_step(step)
    return step


def create_global_step(graph: Any = None) -> Any:
    """Makes the global step, an int64 zero. ValueError if the graph already has one."""
    graph = graph or context.get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError("the graph already has a global step")
    eager = context.executing_eagerly()
    with context.graph_scope(None if eager else graph), context.name_scope(""):
        step = get_variable(
            _KEY,
            shape=[],
            dtype=dtypes.int64,
            initializer=initializers.Zeros(),
            trainable=False,
            collections=["variables", _KEY],
            aggregation=VariableAggregation.ONLY_FIRST_REPLICA,
        )
    if not graph.get_collection(_KEY):
        graph.add_to_collection(_KEY, step)
    return step


def get_or_create_global_step(graph: Any = None) -> Any:
    """The global step, which is made if the graph has none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The global step's present value."""
    if context.executing_eagerly():
        return int(global_step_tensor.numpy())
    return int(sess.run(global_step_tensor))
