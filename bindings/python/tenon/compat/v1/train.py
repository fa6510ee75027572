"""Savers, the global step and optimizers, as in TensorFlow 1."""

from tenon import _messages
from tenon._train.checkpoint import CheckpointOptions, CheckpointV1 as Checkpoint
from tenon._train.checkpoint_manager import CheckpointManager
from tenon._train.global_step import (
    assert_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
    global_step,
)
from tenon._train.meta_graph import export_meta_graph
from tenon._train.optimizer_v1 import Optimizer
from tenon._train.optimizers_v1 import (
    AdadeltaOptimizer,
    AdagradDAOptimizer,
    AdagradDecayOptimizer,
    AdagradOptimizer,
    AdamAsyncOptimizer,
    AdamOptimizer,
    AdamWOptimizer,
    FtrlOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    ProximalAdagradOptimizer,
    ProximalGradientDescentOptimizer,
    RMSPropOptimizer,
)
from tenon._train.reader import (
    CheckpointReader as NewCheckpointReader,
    list_variables,
    load_checkpoint,
    load_variable,
)
from tenon._train.saveable import SaveableObject, SaveSpec
from tenon._train.saver import Saver, import_meta_graph
from tenon._train.schedules import (
    cosine_decay,
    exponential_decay,
    inverse_time_decay,
    piecewise_constant,
    polynomial_decay,
)
from tenon._train.state import (
    checkpoint_exists,
    checkpoints_iterator,
    generate_checkpoint_state_proto,
    get_checkpoint_mtimes,
    get_checkpoint_state,
    latest_checkpoint,
    remove_checkpoint,
    update_checkpoint_state,
)
from tenon._train.warm_start import init_from_checkpoint

SaverDef = _messages.SaverDef

__all__ = [
    "AdadeltaOptimizer",
    "AdagradDAOptimizer",
    "AdagradDecayOptimizer",
    "AdagradOptimizer",
    "AdamAsyncOptimizer",
    "AdamOptimizer",
    "AdamWOptimizer",
    "Checkpoint",
    "CheckpointManager",
    "CheckpointOptions",
    "FtrlOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "NewCheckpointReader",
    "Optimizer",
    "ProximalAdagradOptimizer",
    "ProximalGradientDescentOptimizer",
    "RMSPropOptimizer",
    "SaveSpec",
    "SaveableObject",
    "Saver",
    "SaverDef",
    "assert_global_step",
    "checkpoint_exists",
    "checkpoints_iterator",
    "cosine_decay",
    "create_global_step",
    "exponential_decay",
    "export_meta_graph",
    "generate_checkpoint_state_proto",
    "get_checkpoint_mtimes",
    "get_checkpoint_state",
    "get_global_step",
    "get_or_create_global_step",
    "global_step",
    "import_meta_graph",
    "init_from_checkpoint",
    "inverse_time_decay",
    "latest_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
    "piecewise_constant",
    "polynomial_decay",
    "remove_checkpoint",
    "update_checkpoint_state",
]
