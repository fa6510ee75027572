"""The default graph's named lists, and the ops that initialise the variables in them."""

from collections.abc import Sequence
from typing import Any

from tenon import dtypes, raw_ops
from tenon._core import context, convert
from tenon._core.tensor import Tensor
from tenon._graph.grouping import group
from tenon._graph.scopes import name_scope


class GraphKeys:
    """The usual names of collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    CONCATENATED_VARIABLES = "concatenated_variables"
    SUMMARIES = "summaries"
    QUEUE_RUNNERS = "queue_runners"
    TABLE_INITIALIZERS = "table_initializer"
    ASSET_FILEPATHS = "asset_filepaths"
    REGULARIZATION_LOSSES = "regularization_losses"
    SAVERS = "savers"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    UPDATE_OPS = "update_ops"
    LOSSES = "losses"
    EMBEDDING_VARIABLES = "embedding_variables"
    SAVEABLE_OBJECTS = "saveable_objects"
    RESOURCES = "resources"
    LOCAL_RESOURCES = "local_resources"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    READY_OP = "ready_op"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    SUMMARY_OP = "summary_op"
    GLOBAL_STEP = "global_step"
    EVAL_STEP = "eval_step"
    TRAIN_OP = "train_op"
    COND_CONTEXT = "cond_context"
    WHILE_CONTEXT = "while_context"


def add_to_collection(name: Any, value: Any) -> None:
    """Appends `value` to a list of the default graph."""
    context.get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    """Appends `value` to several lists of the default graph."""
    context.get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """Returns a copy of a list, or its items whose `name` starts with the pattern `scope`."""
    return context.get_default_graph().get_collection(key, scope)  # type: ignore[no-any-return]


def get_collection_ref(key: Any) -> list[Any]:
    """Returns the list itself."""
    return context.get_default_graph().get_collection_ref(key)  # type: ignore[no-any-return]


def global_variables(scope: str | None = None) -> list[Any]:
    """Returns the variables that a Saver saves by default."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    """Returns the variables that are not saved, such as counters."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Any]:
    """Returns the collection MODEL_VARIABLES."""
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Any]:
    """Returns the collection MOVING_AVERAGE_VARIABLES."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    """Returns the variables that an optimizer changes by default."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def variables_initializer(var_list: Sequence[Any], name: str = "init") -> Any:
    """Returns an operation that gives the variables their initial values."""
    if context.executing_eagerly():
        return None
    return group(*[variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Any:
    """Returns an operation that initialises `global_variables()`."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Any:
    """Returns an operation that initialises `local_variables()`."""
    return variables_initializer(local_variables())


def is_variable_initialized(variable: Any) -> Tensor:
    """Returns a bool scalar that says whether the variable has a value."""
    return variable.is_initialized()  # type: ignore[no-any-return]


def report_uninitialized_variables(
    var_list: Sequence[Any] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """Returns the names of those that have no value. By default it checks all variables."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    with name_scope(name):
        names = convert.constant(
            [each.name.removesuffix(":0") for each in variables], dtypes.string
        )
        if not variables:
            return names
        ready = raw_ops.Pack(values=[is_variable_initialized(each) for each in variables])
        return raw_ops.GatherNd(params=names, indices=raw_ops.Where(condition=~ready))
