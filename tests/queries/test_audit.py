"""Lineage, signatures, and events for Kafka."""

import json
import os
from datetime import UTC, datetime
from unittest import mock

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from support import edit_words, make_text

import sievework
from sievework.cli.main import main
from sievework.queries import audit
from sievework.store import log


def test_explain_reports_lineage_and_text_difference(workspace):
    start_time, text = datetime.now(UTC), make_text(1)
    workspace.ingest([text, edit_words(text, 60)], set={"normalise": True})
    explanation = workspace.explain(record=2)
    assert start_time <= explanation.ingested_at <= datetime.now(UTC)
    assert "ftfy" in explanation.steps["normalise.mojibake"] and "dedup.near" in explanation.steps
    assert (len(explanation.config_fingerprint), list(explanation.matched)) == (64, ["band"])
    word = text.split()[60]
    assert [
        (span.kept, span.record) for span in explanation.difference if span.kept != span.record
    ] == [(word, f"x60{word}")]


@pytest.fixture
def signed_workspace(workspace, signing_key):
    workspace.ingest([make_text(1), make_text(1)])
    workspace.ingest([make_text(2)])
    assert sievework.verify(workspace.store).signer_is_trusted
    return workspace


def replace_file(path, data):
    path.unlink()
    path.write_bytes(data)


def rewrite_log(store, transform, signer=None):
    """Apply `transform` to each log entry of `store`, and recompute the checksum chain."""
    previous_checksum = None
    for path in sorted(store.glob("log/*.json")):
        entry = transform(json.loads(path.read_text())) | {"previous": previous_checksum}
        previous_checksum = entry["checksum"] = log._compute_checksum(entry)
        if signer:
            entry["signature"] = signer.sign(previous_checksum.encode()).hex()
        replace_file(path, json.dumps(entry).encode())


def test_verify_detects_rewritten_log(signed_workspace):
    rewrite_log(signed_workspace.store, lambda entry: entry | {"records": 7})
    assert "no valid signature" in sievework.verify(signed_workspace.store).problems[0]


@pytest.mark.slow
@pytest.mark.parametrize("other_key", [None, Ed25519PrivateKey.generate()])
def test_verify_detects_log_without_trusted_signature(
    signed_workspace, signing_key, monkeypatch, other_key
):
    public_key_path = signed_workspace.directory / "public.pem"
    public_key_path.write_bytes(
        signing_key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
    )
    monkeypatch.delenv("SIEVEWORK_SIGNING_KEY")
    assert sievework.verify(signed_workspace.store, public_key=public_key_path).ok
    signer = other_key and other_key.public_key().public_bytes_raw().hex()
    rewrite_log(signed_workspace.store, lambda entry: entry | {"signer": signer}, other_key)
    assert (
        "your key"
        in sievework.verify(signed_workspace.store, public_key=public_key_path).problems[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["objects/ledger/*", "objects/dropped/*", "data/*"])
def test_verify_detects_edited_file(signed_workspace, pattern):
    path = min(signed_workspace.store.glob(pattern))
    replace_file(path, path.read_bytes().replace(b"PAR1", b"PAR2"))
    assert not sievework.verify(signed_workspace.store).ok


def test_verify_detects_file_added_to_data(signed_workspace):
    store = signed_workspace.store
    os.link(min(store.glob("data/*")), store / "data/extra.parquet")
    assert "extra.parquet is not part of the corpus" in sievework.verify(store).problems[0]


def test_verify_reports_and_restores_file_missing_from_data(signed_workspace):
    min(signed_workspace.store.glob("data/*")).unlink()
    assert "was missing" in sievework.verify(signed_workspace.store).problems[0]
    signed_workspace.verify()


def test_signed_store_refuses_unsigned_entry(signed_workspace, monkeypatch):
    monkeypatch.delenv("SIEVEWORK_SIGNING_KEY")
    with pytest.raises(sievework.UsageError, match="SIEVEWORK_SIGNING_KEY"):
        sievework.rollback(1, signed_workspace.store)


@pytest.fixture
def brokers():
    """The addresses of librdkafka's mock cluster, which runs until `producer` is destroyed."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    yield ",".join(
        f"{broker.host}:{broker.port}"
        for broker in producer.list_topics(timeout=10).brokers.values()
    )


def consume_events(brokers, topic):
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "test"})
    partition_ids = consumer.list_topics(topic, timeout=10).topics[topic].partitions
    partitions = [TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partition_ids]
    message_count = sum(consumer.get_watermark_offsets(partition)[1] for partition in partitions)
    consumer.assign(partitions)
    events = [json.loads(message.value()) for message in consumer.consume(message_count, 10)]
    consumer.close()
    return events


@pytest.mark.slow
def test_publish_resumes_and_sends_each_event_once(workspace, brokers):
    workspace.ingest(
        [make_text(index % 25) for index in range(30)], set={"tuning.batch_bytes": 9000}
    )
    original_send, remaining_calls = audit._TopicProducer.send, iter(range(2))

    def send_or_interrupt(topic, events):
        if next(remaining_calls, None) is None:
            raise KeyboardInterrupt
        return original_send(topic, events)

    with (
        mock.patch.object(audit._TopicProducer, "send", send_or_interrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        sievework.publish(workspace.store, brokers=brokers, topic="t")
    sievework.forget(store=workspace.store, records=10, yes=True)
    arguments = [
        "audit",
        "publish",
        "--store",
        str(workspace.store),
        "--brokers",
        brokers,
        "--topic",
        "t",
    ]
    assert main(arguments) == 0
    assert sievework.publish(workspace.store, brokers=brokers, topic="t").events == 0
    events = consume_events(brokers, "t")
    record_events = [
        event for event in events if event["event"] == "record" and event["checkpoint"] == "1"
    ]
    assert sorted(event["record"] for event in record_events) == list(range(1, 31))
    assert sum(event["reason"] == "exact_duplicate" for event in record_events) == 5
    assert {
        event["checkpoint"]: event["erased"] for event in events if event["event"] == "checkpoint"
    } == {
        "1": [],
        "2": [10],
    }
    assert make_text(1) not in json.dumps(events)


def test_unreachable_broker_raises_and_saves_no_progress(workspace, refusing_address):
    workspace.ingest([make_text(1)])
    with pytest.raises(sievework.SieveworkError, match="Kafka did not take"):
        sievework.publish(
            workspace.store,
            brokers=refusing_address,
            topic="t",
            kafka_config={"message.timeout.ms": 200},
        )
    assert not (workspace.store / "audit").exists()
