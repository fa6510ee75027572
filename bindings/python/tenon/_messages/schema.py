"""Reads the message declarations in the .proto files that the package carries."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from pathlib import Path

# The core declares names as `bytes`, so that Protobuf accepts any. Here a `bytes` field is a `str`,
# as it is in TensorFlow, unless it is one of these.
_BINARY_FIELDS = frozenset(
    {
        "Any.value",
        "AttrValue.ListValue.s",
        "AttrValue.s",
        "CollectionDef.BytesList.value",
        "Summary.Value.audio",
        "Summary.Value.image",
        "Summary.Value.metadata",
        "Summary.Value.obsolete_old_style_histogram",
        "TensorProto.float8_val",
        "TensorProto.string_val",
        "TensorProto.tensor_content",
        "VariantTensorDataProto.metadata",
    }
)
_WELL_KNOWN = "message Any { string type_url = 1; bytes value = 2; }"
_TOKEN = re.compile(r'//[^\n]*|/\*.*?\*/|("[^"]*"|[\w.+-]+|\S)', re.DOTALL)
_SCALARS = frozenset(
    "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool "
    "string bytes".split()
)


@dataclasses.dataclass(eq=False)
class EnumType:
    """Named numbers. The capitalised methods are Protobuf's."""

    name: str
    numbers: dict[str, int]

    def Name(self, number: int) -> str:
        for name, value in self.numbers.items():
            if value == number:
                return name
        raise ValueError(f"{self.name} has no value {number}")

    def Value(self, name: str) -> int:
        if name not in self.numbers:
            raise ValueError(f"{self.name} has no value named {name!r}")
        return self.numbers[name]

    def __getattr__(self, name: str) -> int:
        if name not in self.__dict__.get("numbers", ()):
            raise AttributeError(name)
        return self.numbers[name]


@dataclasses.dataclass(eq=False)
class Field:
    name: str
    number: int
    kind: str  # A scalar type's name, "enum" or "message".
    repeated: bool = False
    oneof: str | None = None  # An `optional` field is a oneof of its own.
    message: "MessageType | None" = None
    enum: EnumType | None = None

    @functools.cached_property
    def is_map(self) -> bool:
        """Maps may be declared as what they are on the wire: repeated entries."""
        entry = self.message
        return (
            self.repeated
            and entry is not None
            and entry.name.endswith("Entry")
            and list(entry.fields) == ["key", "value"]
        )


@dataclasses.dataclass(eq=False)
class MessageType:
    name: str  # With those of the enclosing messages, such as "OpDef.ArgDef".
    fields: dict[str, Field] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def by_number(self) -> dict[int, Field]:
        return {each.number: each for each in sorted(self.fields.values(), key=lambda f: f.number)}


Schema = dict[str, MessageType | EnumType]


@functools.cache
def schema() -> Schema:
    """Every message and enum, by name."""
    files = sorted((Path(__file__).parent / "proto").glob("*.proto"))
    if not files:
        raise ImportError("This copy of Tenon lacks its .proto files. Install it again.")
    return parse("\n".join([_WELL_KNOWN, *(file.read_text() for file in files)]))


def parse(text: str) -> Schema:
    types: Schema = {}
    _parse_body(iter([token for token in _TOKEN.findall(text) if token]), types, MessageType(""))
    for each in types.values():
        if isinstance(each, MessageType):
            for field in each.fields.values():
                _resolve(field, each.name, types)
    return types


def _statement(tokens: Iterator[str]) -> list[str]:
    """The tokens up to and including the next `;`, `{` or `}`. None are left at the end."""
    words = []
    for token in tokens:
        words.append(token)
        if token in (";", "{", "}"):
            break
    return words


def _parse_body(
    tokens: Iterator[str], types: Schema, owner: MessageType, oneof: str | None = None
) -> None:
    def inner(name: str) -> str:
        return f"{owner.name}.{name}" if owner.name else name

    while (words := _statement(tokens)) and words != ["}"]:
        match words:
            case ["syntax" | "package" | "import" | "option" | "reserved" | ";", *_]:
                pass
            case ["message", name, "{"]:
                types[inner(name)] = message = MessageType(inner(name))
                _parse_body(tokens, types, message)
            case ["enum", name, "{"]:
                types[inner(name)] = enum = EnumType(inner(name), {})
                while (words := _statement(tokens)) != ["}"]:
                    if words[0] not in ("option", "reserved"):
                        enum.numbers[words[0]] = int(words[2])
            case ["oneof", name, "{"]:
                _parse_body(tokens, types, owner, name)
            case ["map", "<", key, ",", value, ">", name, "=", number, *_]:
                entry = MessageType(inner(name.title().replace("_", "") + "Entry"))
                entry.fields = {"key": Field("key", 1, key), "value": Field("value", 2, value)}
                types[entry.name] = entry
                owner.fields[name] = Field(name, int(number), entry.name, repeated=True)
            case ["repeated", kind, name, "=", number, *_]:
                owner.fields[name] = Field(name, int(number), kind, repeated=True)
            case ["optional", kind, name, "=", number, *_]:
                owner.fields[name] = Field(name, int(number), kind, oneof=f"_{name}")
            case [kind, name, "=", number, *_]:
                owner.fields[name] = Field(name, int(number), kind, oneof=oneof)
            case _:
                raise ValueError(f"Cannot read the declaration {' '.join(words)!r}")


def _resolve(field: Field, scope: str, types: Schema) -> None:
    if field.kind == "bytes" and f"{scope}.{field.name}" not in _BINARY_FIELDS:
        field.kind = "string"
    if field.kind in _SCALARS:
        return
    name = field.kind.removeprefix("google.protobuf.")
    parts = scope.split(".")
    for length in range(len(parts), -1, -1):
        found = types.get(".".join([*parts[:length], name]))
        if isinstance(found, MessageType):
            field.kind, field.message = "message", found
            return
        if isinstance(found, EnumType):
            field.kind, field.enum = "enum", found
            return
    raise ValueError(f"{scope}.{field.name} has the unknown type {name}")
