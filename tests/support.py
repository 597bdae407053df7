"""Input generators and the `Workspace` that most tests share."""

import copy
import json
import random
import shutil
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import sievework
from sievework.store import ledger
from sievework.store.store import Store
from sievework.store.tables import read_parquet

REPOSITORY_ROOT = Path(__file__).parents[1]
CHANGE_LOG_FIELDS = {"key": "id", "updated_at": "updated_at", "op": "op"}


def make_text(seed, word_count=120):
    generator = random.Random(f"words {seed}")
    return " ".join("".join(generator.choices("abcdefghijklmnop", k=6)) for _ in range(word_count))


def edit_words(text, *positions):
    """Return `text` with the words at `positions` replaced."""
    words = text.split(" ")
    for position in positions:
        words[position] = f"x{position}{words[position]}"
    return " ".join(words)


def make_chat(*contents, system=None, **fields):
    """Return an OpenAI-style record whose turns alternate between user and assistant."""
    turns = [{"role": "system", "content": system}] if system else []
    for index, content in enumerate(contents):
        turns.append({"role": ("user", "assistant")[index % 2], "content": content})
    return {"messages": turns, **fields}


def make_tool_call(name, arguments, call_id="call_1", prompt="Turn it down."):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    reply = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"messages": [{"role": "user", "content": prompt}, reply]}


def write_jsonl(path, rows, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8") as stream:
        for row in rows:
            record = {"text": row} if isinstance(row, str) else row
            stream.write(json.dumps(record, ensure_ascii=False) + "\n")
    return path


def read_decoded_files(directory):
    """Yield each file's path and bytes, and also the decoded rows of Parquet and Arrow files."""
    for path in Path(directory).rglob("*"):
        if path.is_file():
            yield path, path.read_bytes()
            if path.suffix == ".parquet":
                yield path, repr(pq.read_table(path).to_pylist()).encode()
            elif path.suffix in (".rows", ".notes"):
                yield path, repr(pa.ipc.open_stream(path).read_all().to_pylist()).encode()


class Workspace:
    """An input directory and a store. `preset` and `settings` apply to each run."""

    def __init__(self, directory, preset="dedup", **settings):
        self.directory = Path(directory)
        self.inputs, self.store = self.directory / "in", self.directory / "store"
        self.inputs.mkdir(parents=True)
        self.preset, self.settings = preset, settings

    def with_store(self, store):
        """Return a workspace with the same input and settings that uses `store`."""
        workspace = copy.copy(self)
        workspace.store = store
        return workspace

    def copy_store(self, destination):
        return self.with_store(shutil.copytree(self.store, destination, symlinks=True))

    def extract_store(self, archive_name):
        """Unpack a store that a released version wrote, from `tests/store/`."""
        with tarfile.open(REPOSITORY_ROOT / "tests/store" / archive_name) as archive:
            archive.extractall(self.directory, filter="data")

    def write_records(self, name, rows, mode="w"):
        return write_jsonl(self.inputs / name, rows, mode)

    def write_file(self, name, content):
        path = self.inputs / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, set=None, **options):
        options = {"engine": "inline", "preset": self.preset, "config": self.settings, **options}
        return sievework.run(self.inputs, self.store, set=set, **options)

    def ingest(self, rows, **options):
        """Write `rows` to a new input file, and return the result of a run with `options`."""
        self.write_records(f"part{len(list(self.inputs.iterdir())):04}.jsonl", rows)
        return self.run(**options)

    def read_table(self):
        """Read `data/` with a plain glob, as users do. All files must have the same schema."""
        paths = sorted((self.store / "data").glob("*.parquet"))
        return pa.concat_tables(map(pq.read_table, paths))

    def read_column(self, name="text"):
        return self.read_table()[name].to_pylist()

    def read_rows(self, *column_names):
        return list(zip(*self.read_table().select(column_names).to_pydict().values(), strict=True))

    def read_ledger(self):
        checkpoint = Store(self.store).get_checkpoint(None)
        tables = [
            read_parquet(checkpoint.storage, group.ledger) for group in checkpoint.file_groups
        ]
        return pa.concat_tables([ledger.SCHEMA.empty_table(), *tables]).to_pylist()

    def read_reasons(self):
        return [row["reason"] for row in self.read_ledger()]

    def explain(self, id=None, **options):
        return sievework.explain(id, self.store, **options)

    def find_files_with(self, *texts):
        """Return the paths of the store's files that contain any of `texts`."""
        # Decoded rows are a `repr`, in which line breaks are escaped.
        patterns = {form.encode() for text in texts for form in (text, repr(text)[1:-1])}
        return {
            path
            for path, content in read_decoded_files(self.store)
            if any(pattern in content for pattern in patterns)
        }

    def export_records(self):
        """Return the records of a JSON Lines export."""
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        sievework.export(directory, self.store, format="jsonl")
        paths = sorted(directory.glob("*.jsonl"))
        return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]

    def verify(self):
        result = sievework.verify(self.store)
        assert not result.problems, result.problems


def clean_record(row, preset="standard", settings=None):
    """Return the record that `preview` makes of `row`, which is a text or a dict."""
    with tempfile.TemporaryDirectory() as directory:
        path = write_jsonl(
            Path(directory, "a.jsonl"),
            [{"id": "1", **({"text": row} if isinstance(row, str) else row)}],
        )
        (record,) = sievework.preview(path, preset=preset, set=settings)
    return record
