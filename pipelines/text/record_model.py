"""Assigns each leaf of a record to a part: body, context, payload or metadata."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa

from sievework.config import Config
from sievework.pipelines.text.leaves import ITEM, Path
from sievework.store import arrays
from sievework.store.tables import TEXT_PARTS


class Role(IntEnum):
    """The function of a passage of prose in its record, which determines how it is compared."""

    TEXT = 0  # a plain document; compared by similarity
    ANSWER = 1  # compared by similarity
    PROMPT = 2  # words and symbols must be equal, since a short question may follow a long passage
    CONTEXT = 3  # compared like PROMPT
    DATA = 4  # a tool call or result; must be equal


class Part(Enum):
    """The category of a leaf that is not prose."""

    PAYLOAD = auto()
    UNKNOWN = auto()  # payload in a chat record, where it may be content; otherwise metadata
    METADATA = auto()
    TURN_METADATA = auto()  # metadata if its object has a role, and otherwise payload
    SPEAKER = auto()  # a turn's role
    CONTENT_TYPE = auto()


# The fields that hold prose, in the order of `text`. A turn's own role overrides its field's.
PROSE_FIELDS = {
    TEXT_PARTS: Role.TEXT,
    **dict.fromkeys(["system", "system_prompt", "history", "context"], Role.CONTEXT),
    **dict.fromkeys(["messages", "conversations", "conversation"], Role.PROMPT),
    **dict.fromkeys(
        ["instruction", "prompt", "question", "query", "problem", "input"], Role.PROMPT
    ),
    **dict.fromkeys(["reasoning", "reasoning_content", "output", "response"], Role.ANSWER),
    **dict.fromkeys(["completion", "completions", "solution"], Role.ANSWER),
    **dict.fromkeys(["chosen", "chosen_messages", "rejected", "rejected_messages"], Role.ANSWER),
    "answer": Role.PROMPT,  # prose only beside a question, and then it must be equal
}
QUESTION_FIELDS = ("question", "query", "problem")
# The keys that hold prose within a turn, in the order of `text`.
PROSE_KEYS = ("reasoning", "reasoning_content", "thinking", "content", "parts", "text", "value")
SPEAKER_ROLES = {
    **dict.fromkeys(["system", "developer"], Role.CONTEXT),
    **dict.fromkeys(["user", "human"], Role.PROMPT),
    **dict.fromkeys(["assistant", "gpt", "model", "bot", "chatgpt"], Role.ANSWER),
    **dict.fromkeys(["tool", "function", "function_call", "observation", "ipython"], Role.DATA),
}
SPEAKER_KEYS = ("role", "from")
PROSE_TYPES = ("text", "input_text", "output_text", "reasoning", "thinking")

# A row with all the fields of one of these sets is a chat or instruction record.
_CHAT_SIGNATURES = [
    *([name] for name in (TEXT_PARTS, "messages", "conversations", "conversation")),
    *(["instruction"], ["prompt"], ["input", "output"], ["chosen", "rejected"]),
    ["chosen_messages", "rejected_messages"],
    *(
        [question, answer]
        for question in QUESTION_FIELDS
        for answer in ("answer", "response", "solution", "output")
    ),
]
_PAYLOAD_FIELDS = frozenset(
    {"tools", "tool_calls", "functions", "function_call", "choices", "options", "kto_tag"}
)
# A field is payload if its name has one of these words, or their plural.
_PAYLOAD_WORDS = frozenset(
    {
        *("image", "img", "audio", "video", "label", "answer", "target", "reward"),
        *("hypothesis", "summary", "translation"),
    }
)
_CALL_IDS = frozenset({"call_id", "tool_call_id", "tool_use_id"})
# Otherwise, a field of a chat record is metadata if its name ends with one of these words.
_METADATA_WORDS = frozenset(
    """id uid uuid guid idx index hash url link source origin dataset subset split batch version
    time timestamp ts date at created updated modified score scores quality model author
    annotator user session lang language category topic tag tags domain license licence meta
    metadata record""".split()  # noqa: SIM905
)
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def fold_name(name: str) -> str:
    """Return the field `name` without surrounding white space, and case-folded."""
    return name.strip().casefold()


def _list_words(name: str) -> list[str]:
    """Split a field `name` in snake case or camel case into lower-case words."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)]


def _is_payload_name(name: str) -> bool:
    words = (word.removesuffix("s") if word != "hypothesis" else word for word in _list_words(name))
    return fold_name(name) in _PAYLOAD_FIELDS or not _PAYLOAD_WORDS.isdisjoint(words)


def _is_metadata_name(name: str) -> bool:
    words = _list_words(name)
    has_metadata_word = words[:1] == ["score"] or not _METADATA_WORDS.isdisjoint(words[-1:])
    return name.startswith("_") or (has_metadata_word and not _is_payload_name(name))


@dataclass(frozen=True)
class RecordModel:
    """Classifies paths by built-in field names, and by the overrides in `dedup.fields`."""

    overrides: tuple[tuple[tuple[str, ...], Role | Part], ...] = ()  # key paths; the longest first
    bookkeeping_fields: frozenset[str] = frozenset()  # those that the `input` settings name

    @classmethod
    def from_config(cls, config: Config) -> RecordModel:
        fields, settings = config.dedup.fields, config.input
        parts: dict[Role | Part, tuple[str, ...]] = {
            Role.ANSWER: fields.body,
            Role.CONTEXT: fields.context,
            Part.PAYLOAD: fields.payload,
            Part.METADATA: fields.metadata,
        }
        overrides = [
            (path, part)
            for part, names in parts.items()
            for name in map(fold_name, names)
            for path in dict.fromkeys([(name,), tuple(name.split("."))])
        ]
        input_fields = (
            settings.id,
            settings.source,
            settings.key,
            settings.updated_at,
            settings.op,
        )
        return cls(
            tuple(sorted(overrides, key=lambda override: -len(override[0]))),
            frozenset(fold_name(name).partition(".")[0] for name in input_fields if name),
        )

    @cache  # noqa: B019 (a process has few models)
    def list_prose_fields(self) -> list[str]:
        """Return the top-level fields that may hold prose, in the order of `text`."""
        configured_fields = [path[0] for path, part in self.overrides if isinstance(part, Role)]
        return list(dict.fromkeys([*PROSE_FIELDS, *configured_fields]))

    def _list_chat_signatures(self) -> list[list[str]]:
        """Return the sets of fields that identify a chat record."""
        configured_signatures = [[path[0]] for path, part in self.overrides if part is Role.ANSWER]
        excluded_paths = {path for path, part in self.overrides if isinstance(part, Part)}
        built_in_signatures = (
            names for names in _CHAT_SIGNATURES if excluded_paths.isdisjoint(zip(names))
        )
        return [*built_in_signatures, *configured_signatures]

    def is_chat(self, field_names: Iterable[str]) -> bool:
        """Return whether a record with these fields is a chat or instruction record."""
        present_fields = set(map(fold_name, field_names))
        return any(
            present_fields.issuperset(signature) for signature in self._list_chat_signatures()
        )

    def find_chat_rows(self, rows: pa.Table) -> arrays.Mask:
        """Return a mask of the `rows` that are chat or instruction records."""
        is_chat = np.zeros(len(rows), bool)
        present_fields = set(map(fold_name, rows.column_names))
        for signature in filter(present_fields.issuperset, self._list_chat_signatures()):
            is_chat |= np.all([find_rows_with(rows, [name]) for name in signature], axis=0)
        return is_chat

    def list_field_parts(
        self, rows: pa.Table, has_text_field: arrays.Mask
    ) -> Iterator[tuple[str, str]]:
        """Yield each top-level field that has a value, with the name of its part."""
        is_chat = self.find_chat_rows(rows)
        if has_text_field.any():
            yield "text", "body"
        for name in rows.column_names:
            has_value, part = arrays.to_mask(rows[name].is_valid()), self.classify_path((name,))
            if name == "text" or not has_value.any():
                continue
            is_unused = self.is_chat_only((name,)) and not (has_value & is_chat).any()
            is_unused |= part is Part.UNKNOWN and not (has_value & is_chat & ~has_text_field).any()
            yield name, "metadata" if is_unused else _get_part_name(name, part)
        for path, part in self.overrides:
            if path[1:] and part is not Part.METADATA:
                yield ".".join(path), _get_part_name(path[0], part)

    def is_chat_only(self, path: Path) -> bool:
        """Return whether `path` is prose only in a chat record, as a `system` column is."""
        keys = tuple(fold_name(step) for step in path if step is not ITEM)
        is_overridden = any(keys[: len(prefix)] == prefix for prefix, _ in self.overrides)
        return PROSE_FIELDS.get(keys[0]) is Role.CONTEXT and not is_overridden

    def has_override_below(self, field_name: str) -> bool:
        """Return whether an override names a path inside the field `field_name`."""
        return any(path[0] == fold_name(field_name) and path[1:] for path, _ in self.overrides)

    @lru_cache(1 << 16)  # noqa: B019
    def classify_path(self, path: Path) -> Role | Part:
        """Return the role of the prose at `path`, or else its part."""
        names = [step for step in path if step is not ITEM]
        keys = tuple(map(fold_name, names))
        for prefix, part in self.overrides:
            if keys[: len(prefix)] == prefix:
                nested_keys = names[len(prefix) :]
                return (
                    _classify_in_configured_prose(nested_keys, part)
                    if isinstance(part, Role)
                    else part
                )
        if keys[0] == TEXT_PARTS:
            return _classify_in_configured_prose(names[1:], Role.TEXT)
        if keys[0] in PROSE_FIELDS:
            return _classify_in_prose(names[1:]) or PROSE_FIELDS[keys[0]]
        is_reserved_field = keys[0] in ("text", *self.bookkeeping_fields)
        if is_reserved_field or keys == ("tool_calls", "id") or _is_metadata_name(names[0]):
            return Part.METADATA
        return Part.PAYLOAD if _is_payload_name(names[0]) else Part.UNKNOWN


def _get_part_name(field_name: str, part: Role | Part) -> str:
    """Return the name that the run summary shows for `part` of the field `field_name`."""
    if part is Part.METADATA:
        return "metadata"
    if isinstance(part, Part) or fold_name(field_name) == "answer":
        return "payload"
    return "context" if part is Role.CONTEXT else "body"


def _classify_in_configured_prose(keys: list[str], role: Role) -> Role | Part:
    """Classify the `keys` inside a field configured as prose. An unknown key there has `role`."""
    part = _classify_in_prose(keys)
    return role if part is None or (part is Part.PAYLOAD and len(keys) == 1) else part


def _classify_in_prose(keys: list[str]) -> Part | None:
    """Return the part that the `keys` inside a prose field denote, or None if they denote prose."""
    depth = next((index for index, key in enumerate(keys) if key not in PROSE_KEYS), None)
    if depth is None:
        return None
    key, nested_keys = keys[depth], keys[depth + 1 :]
    if not nested_keys and key == "type":
        return Part.CONTENT_TYPE
    if not nested_keys and key in _CALL_IDS:
        return Part.METADATA
    if depth:  # within a turn's content
        return Part.TURN_METADATA if not nested_keys and key == "id" else Part.PAYLOAD
    if not nested_keys and key in SPEAKER_KEYS:
        return Part.SPEAKER
    if key == "tool_calls" and len(nested_keys) == 1 and nested_keys[0] in ("id", *_CALL_IDS):
        return Part.METADATA
    is_attachment = key in ("url", "link", "source")
    return Part.TURN_METADATA if _is_metadata_name(key) and not is_attachment else Part.PAYLOAD


def find_rows_with(rows: pa.Table, field_names: Iterable[str]) -> arrays.Mask:
    """Return a mask of the rows with a value in any of `field_names`, in any letter case."""
    has_value, field_names = np.zeros(len(rows), bool), set(field_names)
    for name in rows.column_names:
        if fold_name(name) in field_names:
            has_value |= arrays.to_mask(rows[name].is_valid())
    return has_value


DEFAULT_MODEL = RecordModel()
