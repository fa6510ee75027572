"""Options for saving and loading."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any


class VariablePolicy(enum.Enum):
    """What to keep of variables' devices. There is one device, so all give the same model."""

    NONE = None
    SAVE_VARIABLE_DEVICES = "save_variable_devices"
    EXPAND_DISTRIBUTED_VARIABLES = "expand_distributed_variables"


@dataclasses.dataclass
class SaveOptions:
    """Options for `save`. Those that are not listed here change nothing.

    Args:
        function_aliases: Names for functions, by which tools can find their traces in the file.
        experimental_custom_gradients: Whether custom gradients are traced and saved.
        extra_tags: The MetaGraph's tags besides "serve".
        freeze_tables: Writes growing tables as read-only stock tables, which TensorFlow can serve.
    """

    namespace_whitelist: list[str] | None = None
    save_debug_info: bool = False
    function_aliases: Mapping[str, Any] | None = None
    experimental_debug_stripper: bool = False
    experimental_io_device: str | None = None
    experimental_variable_policy: Any = None
    experimental_custom_gradients: bool | None = True
    experimental_image_format: bool = False
    experimental_skip_saver: bool = False
    experimental_sharding_callback: Any = None
    extra_tags: Sequence[str] | None = None
    freeze_tables: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.namespace_whitelist, list | None):
            raise TypeError(f"namespace_whitelist must be a list, not {self.namespace_whitelist!r}")
        if self.experimental_image_format:
            raise ValueError("the chunked format for graphs over 2 GB cannot be written")
        self.function_aliases = dict(self.function_aliases or {})
        policy = self.experimental_variable_policy
        self.experimental_variable_policy = VariablePolicy(
            policy.lower() if isinstance(policy, str) else policy
        )


@dataclasses.dataclass
class LoadOptions:
    """Options for `load`. A model's checkpoint is always restored, whole, by this process."""

    allow_partial_checkpoint: bool = False
    experimental_io_device: str | None = None
    experimental_skip_checkpoint: bool = False
    experimental_variable_policy: Any = None
    experimental_load_function_aliases: bool = False
