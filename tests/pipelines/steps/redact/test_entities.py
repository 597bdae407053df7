"""The code around the named-entity models, with a tagger that needs no download."""

from support import clean_record

from sievework.pipelines.steps.redact.entities import detection
from sievework.pipelines.steps.redact.taggers import Entity


class FirstMentionTagger:
    """Tags only the first occurrence of one name, as a model may."""

    def find_entities(self, texts):
        offsets = [text.find("Okafor") for text in texts]
        return [[Entity(offset, offset + 6, "NAME")] if offset >= 0 else [] for offset in offsets]

    def is_common_word(self, word):
        return word != "okafor"


def test_later_mention_of_tagged_name_is_redacted(monkeypatch):
    monkeypatch.setattr(detection, "load_tagger", lambda _name: FirstMentionTagger())
    text = "We met Okafor at noon, and later Okafor left."
    record = clean_record(text, settings={"redact.models": {"en": "fake", "zh": False}})
    assert record.text == "We met [NAME] at noon, and later [NAME] left."
