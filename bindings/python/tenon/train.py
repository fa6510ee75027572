"""Checkpoints."""

from tenon._train.checkpoint import Checkpoint, CheckpointOptions
from tenon._train.checkpoint_manager import CheckpointManager
from tenon._train.reader import list_variables, load_checkpoint, load_variable
from tenon._train.saveable import SaveableObject, SaveSpec
from tenon._train.state import checkpoints_iterator, get_checkpoint_state, latest_checkpoint

__all__ = [
    "Checkpoint",
    "CheckpointManager",
    "CheckpointOptions",
    "SaveSpec",
    "SaveableObject",
    "checkpoints_iterator",
    "get_checkpoint_state",
    "latest_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
]
