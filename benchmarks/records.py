"""Compares the deduplication time of chat records with that of plain text records."""

import json
import random
from collections.abc import Callable, Iterator
from itertools import batched
from typing import Any

from msgspec.json import decode, encode

from benchmarks.harness import BenchmarkContext, print_result, time_dedup_run

TOTAL_BYTES = 1_000_000_000
TURN_LENGTH = 400  # characters
SYSTEM_PROMPT = "You answer questions about software from its documentation. Be brief."
TOOL_COUNT = 50
TEXTS_PER_RECORD = 4

type Record = dict[str, Any]
type RecordFactory = Callable[[tuple[str, ...], random.Random], Record]


def make_plain_record(texts: tuple[str, ...], _: random.Random) -> Record:
    return {"text": "\n\n".join(texts)}


def make_chat(texts: tuple[str, ...], _: random.Random) -> Record:
    turns = [
        {"role": ("user", "assistant")[index % 2], "content": text}
        for index, text in enumerate(texts)
    ]
    return {"messages": [{"role": "system", "content": SYSTEM_PROMPT}, *turns]}


def make_preference_pair(texts: tuple[str, ...], _: random.Random) -> Record:
    return dict(zip(("system", "prompt", "chosen", "rejected"), texts, strict=True))


def make_image_chat(texts: tuple[str, ...], generator: random.Random) -> Record:
    """Return a chat whose `content` is a list in one turn, so that it is stored as JSON."""
    record = make_chat(texts, generator)
    image = {"type": "image_url", "image_url": {"url": f"{generator.getrandbits(64)}.jpg"}}
    record["messages"][1]["content"] = [image, {"type": "text", "text": texts[0]}]
    return record


def make_tool_chat(texts: tuple[str, ...], generator: random.Random) -> Record:
    """Return a chat with a tool call. Parameter names differ from tool to tool."""
    record, tool_index = make_chat(texts, generator), generator.randrange(TOOL_COUNT)
    arguments = {
        f"query{tool_index}": texts[0][:40],
        f"limit{tool_index}": generator.randrange(100),
    }
    properties = {name: {"type": "string", "description": f"The {name}."} for name in arguments}
    definition = {
        "name": f"tool{tool_index}",
        "parameters": {"type": "object", "properties": properties},
    }
    call = {"name": f"tool{tool_index}", "arguments": json.dumps(arguments)}
    record["messages"][2:2] = [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "call_1", "function": call}]},
        {"role": "tool", "tool_call_id": "call_1", "content": json.dumps({"count": tool_index})},
    ]
    return record | {"tools": [{"type": "function", "function": definition}]}


def read_turn_texts(context: BenchmarkContext) -> Iterator[str]:
    """Yield the corpus's texts in pieces of `TURN_LENGTH` characters."""
    for path in sorted(context.corpus_directory.glob("*/*.jsonl")):
        for line in path.read_bytes().splitlines():
            text = decode(line)["text"]
            for start in range(0, len(text) - TURN_LENGTH, TURN_LENGTH):
                yield text[start : start + TURN_LENGTH]


def time_records(context: BenchmarkContext, make_record: RecordFactory) -> float:
    """Deduplicate records from `make_record`, and return the seconds per gigabyte."""
    path, generator, byte_count = context.work_directory / "records.jsonl", random.Random(0), 0
    with path.open("wb") as stream:
        for texts in batched(read_turn_texts(context), TEXTS_PER_RECORD, strict=False):
            if byte_count >= TOTAL_BYTES or len(texts) < TEXTS_PER_RECORD:
                break
            byte_count += stream.write(encode(make_record(texts, generator)) + b"\n")
    return time_dedup_run([path], context.reset_path("records")).seconds / (byte_count / 1e9)


def run_suite(context: BenchmarkContext) -> None:
    plain_seconds = time_records(context, make_plain_record)
    print_result("plain text", f"{plain_seconds:.1f} s per GB")
    factories: dict[str, RecordFactory] = {
        "chats of five turns": make_chat,
        "preference pairs": make_preference_pair,
        "chats with an image part": make_image_chat,
        "chats with tool calls": make_tool_chat,
    }
    for label, make_record in factories.items():
        seconds = time_records(context, make_record)
        print_result(label, f"{seconds:.1f} s per GB, {seconds / plain_seconds:.2f}x plain text")
