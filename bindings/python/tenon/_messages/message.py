"""Messages, with the methods of Protobuf's."""

import functools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, ClassVar, Self

from tenon._messages import wire
from tenon._messages.schema import EnumType, Field, MessageType, schema


def serialized(message: Any) -> bytes:
    """The bytes of one of our messages, or of one of TensorFlow's."""
    if not hasattr(message, "SerializeToString"):
        raise TypeError(f"Expected a protocol message, but got {type(message).__name__}")
    return bytes(message.SerializeToString())


class Message:
    """A protocol message.

    Nested messages are decoded when first used, so a large file costs only what is read of it.
    """

    __slots__ = ("_absent", "_encoded", "_owner", "_unknown", "_values")
    _type: ClassVar[MessageType]

    def __init__(self, **fields: Any) -> None:
        self._encoded: memoryview | None = None
        self._values: dict[Field, Any] = {}
        self._unknown: list[bytes] = []
        # Nested messages that were read but never written. The first write tells their `_owner`.
        self._absent: dict[Field, Message] = {}
        self._owner: tuple[Message, Field] | None = None
        for name, value in fields.items():
            field = self._field(name, ValueError)
            if value is None:
                continue
            if field.is_map:
                getattr(self, name).MergeFrom(value)
            elif field.repeated:
                getattr(self, name).extend(value)
            elif field.message is not None:
                self._store(field, _stored(field, value))
            else:
                setattr(self, name, value)

    @classmethod
    def _field(cls, name: str, error: type[Exception]) -> Field:
        if name not in cls._type.fields:
            raise error(f"{cls._type.name} has no field {name!r}")
        return cls._type.fields[name]

    def _decoded(self) -> dict[Field, Any]:
        if self._encoded is not None:
            fresh = type(self)()
            fresh._merge(self._encoded)
            self._values, self._unknown = fresh._values, fresh._unknown
            for value in self._values.values():
                if isinstance(value, _Container):
                    value._message = self
            self._encoded = None
        return self._values

    def _store(self, field: Field, value: Any) -> None:
        values = self._decoded()
        if field.oneof is not None:
            for other in [each for each in values if each.oneof == field.oneof]:
                del values[other]
        values[field] = value
        self.SetInParent()

    def __getattr__(self, name: str) -> Any:
        field = self._field(name, AttributeError)
        values = self._decoded()
        if field in values:
            return values[field]
        if field.repeated:
            values[field] = (MapField if field.is_map else RepeatedField)(self, field)
            return values[field]
        if field.message is None:
            return wire.default(field)
        if field not in self._absent:
            self._absent[field] = message_class(field.message)()
            self._absent[field]._owner = (self, field)
        return self._absent[field]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            object.__setattr__(self, name, value)
            return
        field = self._field(name, AttributeError)
        if field.repeated or field.message is not None:
            raise AttributeError(f"{name!r} cannot be assigned: change it, or use CopyFrom on it")
        self._store(field, wire.checked(field, value))

    def SetInParent(self) -> None:
        """Makes an empty nested message count as present."""
        if self._owner is not None:
            (owner, field), self._owner = self._owner, None
            if owner._absent.get(field) is self:
                owner._store(field, owner._absent.pop(field))

    def HasField(self, name: str) -> bool:
        if name not in self._type.fields:
            return self.WhichOneof(name) is not None
        field = self._type.fields[name]
        if field.repeated or (field.message is None and field.oneof is None):
            raise ValueError(f"{self._type.name}.{name} does not record whether it is set")
        return field in self._decoded()

    def WhichOneof(self, name: str) -> str | None:
        if all(field.oneof != name for field in self._type.fields.values()):
            raise ValueError(f"{self._type.name} has no field or oneof {name!r}")
        return next((field.name for field in self._decoded() if field.oneof == name), None)

    def ListFields(self) -> list[tuple[Field, Any]]:
        """The fields that are set, in order of number."""
        present = [
            (field, value)
            for field, value in self._decoded().items()
            if value
            or field.oneof is not None
            or (field.kind != "message" and str(value) == "-0.0")
        ]
        return sorted(present, key=lambda item: item[0].number)

    def ClearField(self, name: str) -> None:
        chosen = name if name in self._type.fields else self.WhichOneof(name)
        if chosen is not None:
            self._decoded().pop(self._type.fields[chosen], None)
        self.SetInParent()

    def Clear(self) -> None:
        self._encoded, self._values, self._unknown, self._absent = None, {}, [], {}
        self.SetInParent()

    def CopyFrom(self, other: Any) -> None:
        self.ParseFromString(self._bytes_of(other))

    def MergeFrom(self, other: Any) -> None:
        self.MergeFromString(self._bytes_of(other))

    @classmethod
    def _bytes_of(cls, other: Any) -> bytes:
        if type(other).__name__ != cls.__name__:
            raise TypeError(f"Expected a {cls.__name__}, but got {type(other).__name__}")
        return serialized(other)

    @classmethod
    def FromString(cls, data: bytes) -> Self:
        message = cls()
        message.MergeFromString(data)
        return message

    def ParseFromString(self, data: bytes) -> int:
        self.Clear()
        return self.MergeFromString(data)

    def MergeFromString(self, data: bytes) -> int:
        # A view of `bytes` is safe to keep; anything else could change under it.
        view = memoryview(data if isinstance(data, bytes) else memoryview(data).tobytes())
        self._merge(view)
        self.SetInParent()
        return len(view)

    def _merge(self, data: memoryview) -> None:
        values = self._decoded()
        for number, kind, payload, record in wire.records(data):
            field = self._type.by_number.get(number)
            if field is None or not (
                kind == wire.wire_type(field) or (field.repeated and kind == wire.DELIMITED)
            ):
                self._unknown.append(bytes(record))
            elif field.message is None:
                scalars = wire.decode(field, payload)
                if field.repeated:
                    getattr(self, field.name)._items.extend(scalars)
                else:
                    self._store(field, scalars[0])
            elif field.is_map:
                entry = _undecoded(field.message, payload)
                value = entry.value
                if isinstance(value, Message):
                    value._owner = None
                getattr(self, field.name)._items[entry.key] = value
            elif field.repeated:
                getattr(self, field.name)._items.append(_undecoded(field.message, payload))
            elif field in values or field in self._absent:
                getattr(self, field.name).MergeFromString(payload)
            else:
                self._store(field, _undecoded(field.message, payload))

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        if self._encoded is not None:
            return bytes(self._encoded)
        parts = []
        for field, value in self.ListFields():
            if field.message is not None:
                items = value._entries() if field.is_map else value if field.repeated else [value]
                parts += [wire.delimited(field.number, each.SerializeToString()) for each in items]
            elif field.repeated:
                parts.append(wire.encode_repeated(field, value._items))
            else:
                parts.append(wire.encode(field, value))
        return b"".join(parts + self._unknown)

    def ByteSize(self) -> int:
        return len(self.SerializeToString())

    def __eq__(self, other: object) -> bool:
        if type(other).__name__ != type(self).__name__ or not hasattr(other, "SerializeToString"):
            return NotImplemented
        same = other if isinstance(other, Message) else self.FromString(serialized(other))
        return self.ListFields() == same.ListFields() and self._unknown == same._unknown

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._type.name, self.SerializeToString())

    def __repr__(self) -> str:
        from tenon._messages.text import to_text

        return to_text(self)


def _undecoded(kind: MessageType, data: memoryview) -> Message:
    message = message_class(kind)()
    message._encoded = data
    return message


def _restore(name: str, data: bytes) -> Message:
    kind = schema()[name]
    assert isinstance(kind, MessageType)
    return message_class(kind).FromString(data)


def _stored(field: Field, value: Any) -> Any:
    """What `field` keeps when it is given `value`. Messages are copied."""
    if field.message is None:
        return wire.checked(field, value)
    cls = message_class(field.message)
    if isinstance(value, Mapping):
        return cls(**value)
    return _undecoded(field.message, memoryview(cls._bytes_of(value)))


class _Container:
    def __init__(self, message: Message, field: Field) -> None:
        self._message = message
        self._field = field


class RepeatedField(_Container, MutableSequence[Any]):
    """A list that checks its elements."""

    def __init__(self, message: Message, field: Field) -> None:
        super().__init__(message, field)
        self._items: list[Any] = []

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            self._items[index] = [_stored(self._field, each) for each in value]
        else:
            self._items[index] = _stored(self._field, value)
        self._message.SetInParent()

    def __delitem__(self, index: Any) -> None:
        del self._items[index]

    def insert(self, index: int, value: Any) -> None:
        self[index:index] = [value]

    def extend(self, values: Iterable[Any]) -> None:
        self[len(self) :] = values

    MergeFrom = extend

    def add(self, **fields: Any) -> Any:
        """Appends a new message, and returns it."""
        self.append(fields)
        return self._items[-1]

    def reverse(self) -> None:
        self._items.reverse()

    def sort(self, **options: Any) -> None:
        self._items.sort(**options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Iterable) and self._items == list(other)

    def __repr__(self) -> str:
        return repr(self._items)


class MapField(_Container, MutableMapping[Any, Any]):
    """A dict in which indexing a missing key adds it, as in Protobuf."""

    def __init__(self, message: Message, field: Field) -> None:
        super().__init__(message, field)
        assert field.message is not None
        self._entry = field.message
        self._key, self._value = field.message.fields.values()
        self._items: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __contains__(self, key: object) -> bool:
        return wire.checked(self._key, key) in self._items

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            self.MergeFrom({key: wire.default(self._value) if self._value.message is None else {}})
        return self._items[wire.checked(self._key, key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._value.message is not None:
            raise ValueError(f"{self._field.name}[{key!r}] cannot be assigned: use CopyFrom on it")
        self.MergeFrom({key: value})

    def __delitem__(self, key: Any) -> None:
        del self._items[wire.checked(self._key, key)]

    def get(self, key: Any, default: Any = None) -> Any:
        return self._items.get(wire.checked(self._key, key), default)

    def pop(self, key: Any, *default: Any) -> Any:
        return self._items.pop(wire.checked(self._key, key), *default)

    def MergeFrom(self, other: Mapping[Any, Any]) -> None:
        for key, value in other.items():
            self._items[wire.checked(self._key, key)] = _stored(self._value, value)
        self._message.SetInParent()

    def _entries(self) -> Iterator[Message]:
        for key in sorted(self._items):
            entry = message_class(self._entry)()
            entry._values = {self._key: key, self._value: self._items[key]}
            yield entry

    def __repr__(self) -> str:
        return repr(self._items)


@functools.cache
def message_class(kind: MessageType) -> type[Message]:
    """The class of such messages. Nested types and their enums' values are its attributes."""
    members: dict[str, Any] = {"__slots__": (), "_type": kind, "__qualname__": kind.name}
    for name, nested in schema().items():
        outer, _, short = name.rpartition(".")
        if outer == kind.name:
            if isinstance(nested, EnumType):
                members |= {short: nested, **nested.numbers}
            else:
                members[short] = message_class(nested)
    return type(kind.name.rpartition(".")[2], (Message,), members)
