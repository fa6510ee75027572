"""Device names."""

import dataclasses
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """The parts of a name such as "/job:worker/replica:0/task:1/device:CPU:0". Any may be None."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    @classmethod
    def from_string(cls, spec: str) -> Self:
        """Reads a whole or partial name. Raises ValueError if it is not one."""
        parts: dict[str, Any] = {}
        for part in filter(None, spec.split("/")):
            match part.split(":"):
                case ["job", job]:
                    parts["job"] = job
                case ["replica" | "task" as key, number]:
                    parts[key] = int(number)
                case ["device", kind, *rest] | [
                    "cpu" | "CPU" | "gpu" | "GPU" | "tpu" | "TPU" as kind,
                    *rest,
                ] if len(rest) < 2 and "device_type" not in parts:
                    parts["device_type"] = kind.upper() if kind in ("cpu", "gpu", "tpu") else kind
                    if rest and rest != ["*"]:
                        parts["device_index"] = int(rest[0])
                case _:
                    raise ValueError(f"{part!r} has no place in the device name {spec!r}")
        return cls(**parts)

    def to_string(self) -> str:
        """Returns the name in its canonical form."""
        named = (("job", self.job), ("replica", self.replica), ("task", self.task))
        text = "".join(f"/{key}:{value}" for key, value in named if value is not None)
        if self.device_type is None:
            return text
        index = "*" if self.device_index is None else self.device_index
        return f"{text}/device:{self.device_type}:{index}"

    def make_merged_spec(self, dev: "DeviceSpec") -> Self:
        """Returns a spec with the parts of `dev`, and this one's where `dev` has none."""
        return self.replace(**{key: part for key, part in vars(dev).items() if part is not None})

    def replace(self, **kwargs: Any) -> Self:
        """Returns a copy with other parts."""
        return dataclasses.replace(self, **kwargs)


def merge(outer: str, inner: str) -> str:
    """Returns the name with the parts of `inner`, completed by those of `outer`."""
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()
