"""The options of an embedding variable, under DeepRec's names."""

import dataclasses
import enum
import os
from typing import Any

from tenon import dtypes


class StorageType(enum.IntEnum):
    """Where rows are kept. Those that name SSDHASH or LEVELDB all mean DRAM over a disk.

    Those with PMEM or HBM are not supported.
    """

    DEFAULT = 0
    DRAM = 1
    PMEM_MEMKIND = 2
    PMEM_LIBPMEM = 3
    SSDHASH = 4
    LEVELDB = 5
    HBM = 6
    DRAM_PMEM = 11
    DRAM_SSDHASH = 12
    HBM_DRAM = 13
    DRAM_LEVELDB = 14
    DRAM_PMEM_SSDHASH = 101
    HBM_DRAM_SSDHASH = 102


class CacheStrategy(enum.IntEnum):
    """Which rows leave memory first: the least recently used, or the least often."""

    LRU = 0
    LFU = 1


def count(name: str, value: Any, least: int = 0) -> int:
    """Checks that an argument is a whole number."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return int(value)


@dataclasses.dataclass
class InitializerOption:
    """A new key starts as row `key mod default_value_dim` of what the initializer makes.

    Under a filter, a key that has no row yet reads as `default_value_no_permission`.
    """

    initializer: Any = None
    default_value_dim: int = 4096
    default_value_no_permission: float = 0.0

    def __post_init__(self) -> None:
        count("default_value_dim", self.default_value_dim, 1)


@dataclasses.dataclass
class CounterFilter:
    """A key gets a row once it has been trained on `filter_freq` times, counted exactly."""

    filter_freq: int = 0

    def __post_init__(self) -> None:
        count("filter_freq", self.filter_freq)

    def _attrs(self) -> dict[str, Any]:
        return {"filter_freq": self.filter_freq}


@dataclasses.dataclass
class CBFFilter:
    """As `CounterFilter`, counted by a Bloom filter sized for `max_element_size` keys."""

    filter_freq: int = 0
    max_element_size: int = 0
    false_positive_probability: float = -1.0
    counter_type: Any = dtypes.uint64

    def __post_init__(self) -> None:
        count("filter_freq", self.filter_freq)
        size, probability = self.max_element_size, self.false_positive_probability
        if (size, probability) != (0, -1) and not (size > 0 and 0 < probability < 1):
            raise ValueError(
                "give both a positive max_element_size and a false_positive_probability between "
                f"0 and 1, or neither; they are {size} and {probability}"
            )
        counter = dtypes.as_dtype(self.counter_type)
        if not counter.is_integer or self.filter_freq > counter.max:
            raise ValueError(f"a counter_type of {counter.name} cannot count to {self.filter_freq}")

    def _attrs(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclasses.dataclass
class GlobalStepEvict:
    """Removes the keys that were last trained on more than `steps_to_live` steps ago."""

    steps_to_live: int | None = None

    def __post_init__(self) -> None:
        if self.steps_to_live is not None:
            count("steps_to_live", self.steps_to_live)

    def _attrs(self) -> dict[str, Any]:
        return {} if self.steps_to_live is None else {"steps_to_live": self.steps_to_live}


@dataclasses.dataclass
class L2WeightEvict:
    """Removes the keys whose rows have `0.5 * sum(x ** 2) < l2_weight_threshold`."""

    l2_weight_threshold: float = -1.0

    def _attrs(self) -> dict[str, Any]:
        return {"l2_weight_threshold": float(self.l2_weight_threshold)}


_ON_DISK = ("SSDHASH", "LEVELDB")


@dataclasses.dataclass
class StorageOption:
    """With a disk type, rows beyond `storage_size[0]` bytes move to a file in `storage_path`."""

    storage_type: Any = None
    storage_path: Any = None
    storage_size: list[int] = dataclasses.field(default_factory=lambda: [1 << 30])
    cache_strategy: Any = CacheStrategy.LFU

    def __post_init__(self) -> None:
        if not isinstance(self.storage_size, list):
            raise ValueError(f"storage_size must be a list of bytes, not {self.storage_size!r}")
        self.storage_size = self.storage_size + [1 << 30] * (4 - len(self.storage_size))
        CacheStrategy(self.cache_strategy)
        if self.storage_type is None:
            if self.storage_path is not None:
                raise ValueError("a storage_path needs a storage_type")
        elif StorageType(self.storage_type).name.endswith(_ON_DISK) and not self.storage_path:
            raise ValueError(f"{StorageType(self.storage_type).name} needs a storage_path")

    def _attrs(self) -> dict[str, Any]:
        return {
            "storage_type": int(self.storage_type or 0),
            "storage_path": os.fspath(self.storage_path or "."),
            "storage_size": self.storage_size,
            "cache_strategy": int(self.cache_strategy),
        }


@dataclasses.dataclass
class CheckpointOption:
    """Fills the table, when it is initialised, from `tensor_name_in_ckpt` of another checkpoint."""

    ckpt_to_load_from: Any = None
    tensor_name_in_ckpt: str | None = None
    always_load_from_specific_ckpt: bool = False
    init_data_source: Any = None


@dataclasses.dataclass
class EmbeddingVariableOption:
    """All that an embedding variable can be told. `ht_type` and `ht_partition_num` do nothing.

    Args:
        max_rows: A hard cap on the whole table, beyond which the coldest rows are dropped.
        max_bytes: Likewise on its memory, slots and index included.
        record_freq: Keeps each key's count even without a filter, as `TF_RECORD_FREQ=1` does.
        record_version: Keeps each key's last step, as `TF_RECORD_VERSION=1` does.
    """

    ht_type: str = ""
    ht_partition_num: int = 1000
    evict_option: GlobalStepEvict | L2WeightEvict | None = None
    ckpt: CheckpointOption | None = None
    filter_option: CounterFilter | CBFFilter | None = None
    storage_option: StorageOption = dataclasses.field(default_factory=StorageOption)
    init_option: InitializerOption = dataclasses.field(default_factory=InitializerOption)
    max_rows: int | None = None
    max_bytes: int | None = None
    record_freq: bool = False
    record_version: bool = False

    def __post_init__(self) -> None:
        self.storage_option = self.storage_option or StorageOption()
        self.init_option = self.init_option or InitializerOption()
        for name, kinds in (
            ("evict_option", (GlobalStepEvict, L2WeightEvict)),
            ("ckpt", (CheckpointOption,)),
            ("filter_option", (CounterFilter, CBFFilter)),
            ("storage_option", (StorageOption,)),
            ("init_option", (InitializerOption,)),
        ):
            if (value := getattr(self, name)) is not None and not isinstance(value, kinds):
                wanted = " or ".join(kind.__name__ for kind in kinds)
                raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")

    def _attrs(self, steps_to_live: int | None, parts: int) -> dict[str, Any]:
        attrs: dict[str, Any] = {
            "record_freq": self.record_freq or os.environ.get("TF_RECORD_FREQ") == "1",
            "record_version": self.record_version or os.environ.get("TF_RECORD_VERSION") == "1",
            "default_value_dim": self.init_option.default_value_dim,
            "default_value_no_permission": float(self.init_option.default_value_no_permission),
            **cap_attrs(self.max_rows, self.max_bytes, parts),
        }
        given = GlobalStepEvict(steps_to_live), self.evict_option, self.filter_option
        for option in (*given, self.storage_option):
            attrs.update({} if option is None else option._attrs())
        if attrs.get("steps_to_live") and attrs.get("l2_weight_threshold", 0) > 0:
            raise ValueError("steps_to_live cannot be combined with an l2_weight_threshold")
        is_tiered = StorageType(attrs["storage_type"]).name.endswith(_ON_DISK)
        if is_tiered and attrs.get("max_element_size") and attrs.get("filter_freq"):
            raise ValueError("a CBFFilter cannot be combined with tiered storage")
        if is_tiered and (self.max_rows or self.max_bytes):
            raise ValueError("max_rows and max_bytes cannot be combined with tiered storage")
        return attrs


def cap_attrs(max_rows: int | None, max_bytes: int | None, parts: int) -> dict[str, int]:
    """Shares a cap equally among the parts."""
    caps = {"max_rows": max_rows, "max_bytes": max_bytes}
    return {name: count(name, cap, parts) // parts for name, cap in caps.items() if cap is not None}
