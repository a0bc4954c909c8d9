"""The base class of all results."""

import inspect
import textwrap
from typing import Any, ClassVar, Self, dataclass_transform

_MAX_REPR_ITEMS = 8
_MAX_REPR_WIDTH = 100


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Record(dict[str, Any]):
    """A result whose fields are typed attributes, and also the keys of what ``--json`` prints.

    It is a dict, so ``result["sizes"]``, ``json.dumps(result)`` and ``polars.DataFrame(result.sizes)`` work.
    An omitted optional field reads as None and has no key. An explicit None keeps its key.
    """

    _is_required: ClassVar[dict[str, bool]] = {}
    """For each field, including the inherited ones, whether it has no default."""

    def __init_subclass__(cls) -> None:
        declared = {name: name not in vars(cls) for name in inspect.get_annotations(cls)}
        inherited = (base._is_required for base in cls.__bases__ if issubclass(base, Record))
        cls._is_required = {name: required for fields in (*inherited, declared) for name, required in fields.items()}
        for name in declared:
            setattr(cls, name, _make_field_property(name))

    def __init__(self, **fields: Any) -> None:
        missing_names = {name for name, required in self._is_required.items() if required} - fields.keys()
        if invalid_names := missing_names | (fields.keys() - self._is_required.keys()):
            raise TypeError(f"{type(self).__name__} has missing or unknown fields: {', '.join(sorted(invalid_names))}")
        super().__init__(fields)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Build a record from a parsed JSON object, ignoring keys that are not fields."""
        return cls(**{name: value for name, value in content.items() if name in cls._is_required})

    def __repr__(self) -> str:
        items = [f"{name}={_format_value(value)}" for name, value in self.items()]
        return _join_items(f"{type(self).__name__}(", items, ")")


def _make_field_property(name: str) -> property:
    """Return a read-only property for the key ``name``, which is None if the record lacks that key."""
    return property(lambda record: record.get(name))


def _format_value(value: object) -> str:
    """Return the repr of ``value``, with a list truncated to ``_MAX_REPR_ITEMS`` items."""
    if not isinstance(value, list):
        return repr(value)
    items = [repr(item) for item in value[:_MAX_REPR_ITEMS]]
    if len(value) > _MAX_REPR_ITEMS:
        items.append(f"... {len(value) - _MAX_REPR_ITEMS:,} more")
    return _join_items("[", items, "]")


def _join_items(opening: str, items: list[str], closing: str) -> str:
    """Join ``items`` between two brackets, on one line if they fit, and otherwise indented with one item a line."""
    text = ", ".join(items)
    if len(text) > _MAX_REPR_WIDTH or "\n" in text:
        text = "\n" + textwrap.indent(",\n".join(items), "    ") + "\n"
    return opening + text + closing
