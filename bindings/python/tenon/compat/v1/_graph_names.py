"""Version 1's graphs, sessions and collections, and its spellings of what version 2 also has."""

from tenon._core.context import (
    disable_eager_execution,
    enable_eager_execution,
    executing_eagerly_outside_functions,
    get_default_graph,
    reset_default_graph,
)
from tenon._core.indexed_slices import IndexedSlicesValue
from tenon._core.shapes import Dimension, disable_v2_tensorshape, enable_v2_tensorshape
from tenon._core.sparse_tensor import SparseTensorValue
from tenon._core.variable_v1 import (
    VariableV1 as Variable,
    disable_resource_variables,
    enable_resource_variables,
    resource_variables_enabled,
)
from tenon._graph.collections import (
    GraphKeys,
    add_to_collection,
    add_to_collections,
    get_collection,
    get_collection_ref,
    global_variables,
    global_variables_initializer,
    is_variable_initialized,
    local_variables,
    local_variables_initializer,
    model_variables,
    moving_average_variables,
    report_uninitialized_variables,
    trainable_variables,
    variables_initializer,
)
from tenon._graph.cond import cond_v1 as cond
from tenon._graph.gradients import gradients_v1 as gradients, hessians_v1 as hessians
from tenon._graph.grouping import tuple_v1 as tuple
from tenon._graph.handles import (
    TensorHandle,
    delete_session_tensor,
    get_session_handle,
    get_session_tensor,
)
from tenon._graph.loops import while_loop_v1 as while_loop
from tenon._graph.placeholders import placeholder, placeholder_with_default, sparse_placeholder
from tenon._graph.python_calls import py_func
from tenon._graph.registered_gradients import no_gradient
from tenon._graph.scopes import (
    colocate_with,
    container,
    device_v1 as device,
    name_scope_v1 as name_scope,
)
from tenon._graph.session import InteractiveSession, Session, get_default_session
from tenon._graph.wrapped_function import wrap_function
from tenon.errors import OpError

__all__ = [
    "Dimension",
    "GraphKeys",
    "IndexedSlicesValue",
    "InteractiveSession",
    "NoGradient",
    "NotDifferentiable",
    "OpError",
    "Session",
    "SparseTensorValue",
    "TensorHandle",
    "Variable",
    "add_to_collection",
    "add_to_collections",
    "all_variables",
    "colocate_with",
    "cond",
    "container",
    "delete_session_tensor",
    "device",
    "disable_eager_execution",
    "disable_resource_variables",
    "disable_v2_behavior",
    "disable_v2_tensorshape",
    "enable_eager_execution",
    "enable_resource_variables",
    "enable_v2_behavior",
    "enable_v2_tensorshape",
    "executing_eagerly_outside_functions",
    "get_collection",
    "get_collection_ref",
    "get_default_graph",
    "get_default_session",
    "get_session_handle",
    "get_session_tensor",
    "global_variables",
    "global_variables_initializer",
    "gradients",
    "hessians",
    "initialize_all_variables",
    "initialize_variables",
    "is_variable_initialized",
    "local_variables",
    "local_variables_initializer",
    "model_variables",
    "moving_average_variables",
    "name_scope",
    "placeholder",
    "placeholder_with_default",
    "py_func",
    "report_uninitialized_variables",
    "reset_default_graph",
    "resource_variables_enabled",
    "sparse_placeholder",
    "trainable_variables",
    "tuple",
    "variables_initializer",
    "while_loop",
    "wrap_function",
]

NoGradient = NotDifferentiable = no_gradient
all_variables = global_variables
initialize_all_variables = global_variables_initializer
initialize_variables = variables_initializer


def disable_v2_behavior() -> None:
    """Turns off eager execution and resource variables, and gives dimensions a `value`."""
    disable_v2_tensorshape()
    disable_eager_execution()
    disable_resource_variables()


def enable_v2_behavior() -> None:
    """Undoes `disable_v2_behavior`."""
    enable_v2_tensorshape()
    enable_eager_execution()
    enable_resource_variables()
