"""Publishes the events of checkpoints to a Kafka topic, and stores its progress for resumption."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import xxhash
from msgspec.json import decode, encode

from sievework.errors import SieveworkError, UsageError
from sievework.store import arrays, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import File, Model
from sievework.store.store import Store
from sievework.store.tables import RECORD, read_parquet

if TYPE_CHECKING:
    from confluent_kafka import KafkaError

type _Event = tuple[str, dict[str, Any]]  # the message key and the message value

_RECORD_FIELDS = ("id", "verdict", "reason", "duplicate_of", "similarity", "source", "file", "line")
_ENTRY_FIELDS = {"kind", "time", "parent", "records", "previous", "checksum", "signer", "signature"}
_PRODUCER_DEFAULTS = {"enable.idempotence": True, "message.timeout.ms": 30_000, "log_level": 0}
_EVENTS_PER_FLUSH = 10_000
_FLUSH_TIMEOUT_SECONDS = 0.5  # Python handles Ctrl-C only between flushes
_COMPLETE = -1  # the progress of a checkpoint whose batches have all been sent


class PublishResult(Model):
    topic: str
    checkpoints: list[str]
    events: int


class _TopicProducer:
    """A producer for the Kafka topic `topic`. `options` are librdkafka settings."""

    def __init__(self, brokers: str, topic: str, options: Mapping[str, Any]) -> None:
        try:
            from confluent_kafka import KafkaException, Producer
        except ImportError:
            raise UsageError("Install Sievework with its extra `kafka`.") from None
        self._topic = topic
        self._errors: list[KafkaError] = []
        try:
            self._producer = Producer(
                {**_PRODUCER_DEFAULTS, **options, "bootstrap.servers": brokers}
            )
        except KafkaException as error:
            raise UsageError(f"The Kafka settings are invalid: {error.args[0].str()}") from None

    def send(self, events: Iterable[_Event]) -> int:
        """Send `events`, wait for all acknowledgements, and return the event count."""
        from confluent_kafka import KafkaException

        event_count = 0
        try:
            for event_count, (key, value) in enumerate(events, 1):
                self._producer.produce(
                    self._topic, encode(value), key, on_delivery=self._record_delivery
                )
                if event_count % _EVENTS_PER_FLUSH == 0:
                    self._flush_events()
        except KafkaException as error:
            self._errors.append(error.args[0])
        self._flush_events()
        return event_count

    def _record_delivery(self, error: KafkaError | None, _message: object) -> None:
        if error:
            self._errors.append(error)

    def _flush_events(self) -> None:
        """Wait for all pending deliveries, and raise SieveworkError if one has failed."""
        while self._producer.flush(_FLUSH_TIMEOUT_SECONDS):
            pass
        if self._errors:
            raise SieveworkError(
                f"Kafka did not take the events: {self._errors[0].str()}. "
                "Run the same command again to resume."
            )


def publish_events(
    store: Store,
    brokers: str,
    topic: str,
    checkpoint_id: str | int | None,
    options: Mapping[str, Any],
) -> PublishResult:
    """Send `topic` the unsent events of `checkpoint_id`, or of every checkpoint for None."""
    producer = _TopicProducer(brokers, topic, options)
    progress_path = f"audit/{xxhash.xxh3_64_hexdigest(f'{brokers} {topic}'.encode())}.json"
    # The number of batches that were sent, by checkpoint ID.
    progress: dict[str, int] = decode(store.storage.read_if_present(progress_path) or b"{}")
    checkpoints = (
        store.list_checkpoints() if checkpoint_id is None else [store.get_checkpoint(checkpoint_id)]
    )
    published_ids, event_count = [], 0
    for checkpoint in checkpoints:
        if progress.get(checkpoint.id) == _COMPLETE:
            continue
        batches = _list_event_batches(checkpoint)
        for index in range(progress.get(checkpoint.id, 0), len(batches)):
            if sent_count := producer.send(batches[index]):
                event_count += sent_count
                progress[checkpoint.id] = index + 1 if index + 1 < len(batches) else _COMPLETE
                store.storage.write(progress_path, encode(progress))
        published_ids.append(checkpoint.id)
    return PublishResult(topic=topic, checkpoints=published_ids, events=event_count)


def _list_event_batches(checkpoint: Checkpoint) -> list[Iterator[_Event]]:
    """Return a lazy batch for each ledger file of `checkpoint`, and one for its final event."""
    file_groups = [] if checkpoint.entry.kind == "rollback" else checkpoint.file_groups
    return [
        *(_generate_record_events(checkpoint, file_group.ledger) for file_group in file_groups),
        _generate_checkpoint_event(checkpoint),
    ]


def _generate_record_events(checkpoint: Checkpoint, ledger_file: File) -> Iterator[_Event]:
    """Yield an event for each row of `ledger_file` whose verdict `checkpoint` assigned."""
    entries = read_parquet(checkpoint.storage, ledger_file)
    is_new = arrays.is_in(entries["checkpoint"], [checkpoint.entry.checkpoint])
    column_names = [RECORD, *_RECORD_FIELDS, "changes", "tags", "redactions"]
    for row in entries.filter(is_new).select(column_names).to_pylist():
        header = {"event": "record", "checkpoint": checkpoint.id, "record": row[RECORD]}
        fields = {name: row[name] for name in _RECORD_FIELDS} | ledger.decode_annotations(row)
        yield str(row[RECORD]), header | fields


def _generate_checkpoint_event(checkpoint: Checkpoint) -> Iterator[_Event]:
    """Yield the event that summarises `checkpoint`, and marks the end of its events."""
    entry = checkpoint.entry
    event: dict[str, Any] = {
        "event": "checkpoint",
        "checkpoint": checkpoint.id,
        "erased": entry.erased,
    }
    event |= entry.model_dump(mode="json", include=_ENTRY_FIELDS) | entry.total_counts.model_dump()
    for review in checkpoint.reviews:
        if review.record == entry.reviewed:
            event["review"] = review.model_dump(mode="json", exclude={"digest"})
    yield f"checkpoint {checkpoint.id}", event
