"""Matching an object checkpoint to live objects, now and as they are attached later."""

import collections
import functools
import weakref
from collections.abc import Callable
from typing import Any, Self

from tenon import _messages, errors
from tenon._core import context
from tenon._core.trackable import Trackable
from tenon._core.variable import Variable, session_or_default
from tenon._train import object_graph, saving
from tenon._train.object_graph import Children, ObjectGraph
from tenon._train.reader import OBJECT_GRAPH_KEY, CheckpointReader
from tenon._train.saveable import SaveableObject, VariableSaveable

# Old versions of Keras wrote this, and nothing reads it.
_IGNORED_ATTRIBUTE = "OBJECT_CONFIG_JSON"


def _reference(trackable: Trackable) -> Callable[[], Trackable | None]:
    # A tuple takes no weak reference.
    return (lambda: trackable) if isinstance(trackable, tuple) else weakref.ref(trackable)


def _resume(waiting: dict[str, Any], name: str, child: Trackable) -> None:
    restoration, node = waiting.pop(name)
    with context.init_scope():
        restoration.restore(child, node)


class Restoration:
    """One checkpoint on its way into objects. It keeps none of them alive."""

    def __init__(self, reader: CheckpointReader, allow_missing_tables: bool) -> None:
        self.reader = reader
        self.allow_missing_tables = allow_missing_tables
        stored = reader.get_tensor(OBJECT_GRAPH_KEY)
        self.nodes = list(_messages.TrackableObjectGraph.FromString(stored).nodes)
        self.bound: dict[int, Callable[[], Trackable | None]] = {}
        self.restored: set[tuple[int, str]] = set()
        self._unmatched_slots: list[tuple[int, Any]] = []

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def _node(self, node: int) -> Any:
        if not 0 <= node < len(self.nodes):
            message = f"the object graph of '{self.reader.prefix}' has no node {node}"
            raise errors.DataLossError(None, None, message)
        return self.nodes[node]

    def match(
        self, start: Trackable, node: int, children_of: Children, defers: bool
    ) -> tuple[list[SaveableObject], Callable[[], None]]:
        """Returns the state to restore, and what to call once that is done."""
        pairs: dict[int, Trackable] = {}
        absent: list[tuple[Trackable, str, int]] = []
        queue = collections.deque([(node, start)])
        while queue:
            node, trackable = queue.popleft()
            if node in pairs or self._object(node) is not None:
                continue
            pairs[node] = trackable
            edges = self._node(node).children
            children = children_of(trackable) if edges else {}
            for edge in edges:
                if (child := children.get(edge.local_name)) is None:
                    absent.append((trackable, edge.local_name, edge.node_id))
                else:
                    queue.append((edge.node_id, child))
        unmatched_slots = self._match_slots(pairs, creates=defers)

        saveables: list[SaveableObject] = []
        restored = set()
        for node, trackable in pairs.items():
            stored = {each.name: each.checkpoint_key for each in self._node(node).attributes}
            names = object_graph.attributes_of(trackable) if stored else []
            keys = {name: stored[name] for name in names if name in stored}
            restored |= {(node, name) for name in keys}
            saveables += object_graph.saveables_of(trackable, keys)
        check_shapes(self.reader, saveables)

        def finish() -> None:
            self.bound.update((node, _reference(each)) for node, each in pairs.items())
            self.restored |= restored
            self._unmatched_slots = unmatched_slots
            for parent, name, node in absent if defers else ():
                # Only the latest restore waits, so that earlier ones can close their files.
                waiting = parent._own("_self_waiting")
                if name not in waiting:
                    parent._when_attached(name, functools.partial(_resume, waiting, name))
                waiting[name] = self, node

        return saveables, finish

    def _object(self, node: int) -> Trackable | None:
        return self.bound[node]() if node in self.bound else None

    def _match_slots(self, pairs: dict[int, Trackable], creates: bool) -> list[tuple[int, Any]]:
        """Adds the slots whose optimizer and variable are both there, and returns the others."""
        new = [(node, slot) for node in pairs for slot in self._node(node).slot_variables]
        unmatched = []
        existing: dict[int, dict[tuple[int, str], Any]] = {}
        for node, slot in self._unmatched_slots + new:
            optimizer, variable = (
                pairs[each] if each in pairs else self._object(each)
                for each in (node, slot.original_variable_node_id)
            )
            if variable is None or not hasattr(optimizer, "_slot_to_restore"):
                unmatched.append((node, slot))
                continue
            if creates:
                found = optimizer._slot_to_restore(variable, slot.slot_name)  # type: ignore[union-attr]
            else:
                if node not in existing:
                    slots = object_graph.slots_of(optimizer)
                    existing[node] = {(id(owner), name): each for owner, name, each in slots}
                found = existing[node].get((id(variable), slot.slot_name))
            if found is not None:
                pairs.setdefault(slot.slot_variable_node_id, found)
        return unmatched

    def restore(
        self,
        start: Trackable,
        node: int,
        children_of: Children = object_graph.checkpoint_children,
    ) -> None:
        """Eagerly restores `start` from that node, with all below it, or nothing."""
        saveables, finish = self.match(start, node, children_of, defers=True)
        saving.restore(self.reader, saveables, allow_missing_tables=self.allow_missing_tables)
        finish()


def check_shapes(reader: CheckpointReader, saveables: list[SaveableObject]) -> None:
    """Raises ValueError for a variable that its stored value does not fit."""
    for each in saveables:
        if not isinstance(each, VariableSaveable):
            continue
        if problem := saving.misfit(reader, each.name, "", each.variable.shape):
            raise ValueError(problem)


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


class LoadStatus:
    """What a restore matched. In a graph, it also runs the restore."""

    def __init__(self, root: Trackable, children_of: Children) -> None:
        self._root, self._children_of = root, children_of

    def _live(self) -> ObjectGraph:
        return ObjectGraph.of(self._root, self._children_of)

    def _matched(self) -> set[int]:
        """Returns the ids of the live objects that the checkpoint has."""
        raise AssertionError("no checkpoint was given, so nothing was restored")

    def _unused(self) -> list[str]:
        """Returns the keys that no object took."""
        return []

    def assert_consumed(self) -> Self:
        """Raises AssertionError unless every object and every stored value was matched."""
        self.assert_existing_objects_matched()
        if unused := self._unused():
            raise AssertionError(f"no object took the checkpoint's values {_some(unused)}")
        return self

    def assert_existing_objects_matched(self) -> Self:
        """Raises AssertionError if the checkpoint has nothing for an object that holds state."""
        matched, live = self._matched(), self._live()
        pairs = zip(live.objects, live.keys)
        if lacking := [k for each, keys in pairs if id(each) not in matched for k in keys.values()]:
            raise AssertionError(f"the checkpoint has nothing for {_some(lacking)}")
        return self

    def assert_nontrivial_match(self) -> Self:
        """Raises AssertionError if nothing but the root was matched."""
        if not self._matched() - {id(self._root)}:
            raise AssertionError("nothing but the root matched the checkpoint")
        return self

    def expect_partial(self) -> Self:
        """Says that unmatched values are expected. Tenon never warns of them."""
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """In a graph, restores the objects that there are by now."""
        self._matched()

    def initialize_or_restore(self, session: Any = None) -> None:
        """In a graph, restores what the checkpoint has and initialises the other variables."""
        if context.executing_eagerly():
            return
        session = session_or_default(session)
        matched: set[int] = set()
        if type(self) is not LoadStatus:
            self.run_restore_ops(session)
            matched = self._matched()
        rest = [each for each in self._live().objects if id(each) not in matched]
        session.run([op for e in rest if (op := getattr(e, "initializer", None)) is not None])


class ObjectLoadStatus(LoadStatus):
    """For a checkpoint that has an object graph."""

    def __init__(self, root: Trackable, children_of: Children, restoration: Restoration) -> None:
        super().__init__(root, children_of)
        self._restoration = restoration
        self._in_session = not context.executing_eagerly_outside_functions()
        if context.executing_eagerly():
            restoration.restore(root, 0, children_of)
            return
        saveables = self._match_again()
        if not self._in_session:
            saving.restore_ops(restoration.reader.prefix, saveables)

    def _match_again(self) -> list[SaveableObject]:
        self._restoration.bound.clear()
        saveables, finish = self._restoration.match(self._root, 0, self._children_of, defers=False)
        finish()
        return saveables

    def _matched(self) -> set[int]:
        if self._in_session:
            self._match_again()
        restoration = self._restoration
        # A node without values does not fill an object that has some.
        return {
            id(each)
            for node, reference in restoration.bound.items()
            if (each := reference()) is not None
            and all(
                (node, name) in restoration.restored for name in object_graph.attributes_of(each)
            )
        }

    def _unused(self) -> list[str]:
        return [
            attribute.checkpoint_key
            for node, stored in enumerate(self._restoration.nodes)
            for attribute in stored.attributes
            if (node, attribute.name) not in self._restoration.restored
            and attribute.name != _IGNORED_ATTRIBUTE
        ]

    def run_restore_ops(self, session: Any = None) -> None:
        if self._in_session:
            session, restoration = session_or_default(session), self._restoration
            with session.graph.as_default():
                saving.restore(
                    restoration.reader,
                    self._match_again(),
                    session,
                    allow_missing_tables=restoration.allow_missing_tables,
                )


class NameLoadStatus(LoadStatus):
    """For a Saver's checkpoint, from which variables are restored by their names."""

    def __init__(self, root: Trackable, children_of: Children, reader: CheckpointReader) -> None:
        super().__init__(root, children_of)
        self._reader = reader
        self._restored: list[SaveableObject] = []
        if context.executing_eagerly():
            self._restore(None)

    def _restore(self, session: Any) -> None:
        saveables: list[SaveableObject] = [
            VariableSaveable(each, "", each._shared_name)
            for each in self._live().objects
            if isinstance(each, Variable) and self._reader.has_tensor(each._shared_name)
        ]
        check_shapes(self._reader, saveables)
        saving.restore(self._reader, saveables, session)
        self._restored = saveables

    def _matched(self) -> set[int]:
        # A Saver knows nothing of the counter.
        counter = self._children_of(self._root).get("save_counter")
        return {id(each.op) for each in self._restored} | {id(counter)}

    def run_restore_ops(self, session: Any = None) -> None:
        if not context.executing_eagerly():
            self._restore(session_or_default(session))
