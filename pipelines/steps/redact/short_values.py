"""Finds identifiers in strings that are not prose: labels, field values, ids and object keys.

A label is the name of something, such as a URL, a file name or a column name.
"""

import re

from sievework.pipelines.steps.redact.characters import HAN
from sievework.pipelines.steps.redact.chinese_words import SURNAME
from sievework.pipelines.steps.redact.finder import Finder, SpansByIndex
from sievework.pipelines.steps.redact.spans import merge_spans

_WORD_SEPARATOR = re.compile(r"%20|[_+]")
_NAME_WORDS_PATTERN = re.compile(
    r"\A(?![\da-f-]+\Z).*(?:[A-Za-z]{2}[ _.,-]+[A-Za-z]{2}|[\u3400-\u9fff]{2})"
)
_NAME_CANDIDATE_PATTERN = re.compile(
    rf"[A-Z][^\W\d_]+,?(?: [A-Z][^\W\d_]*\.?){{1,3}}|{SURNAME}[{HAN}]{{1,2}}"
)


def find_in_labels(
    finder: Finder, labels: list[str], use_models: bool = True, cue: str = ""
) -> SpansByIndex:
    """Return the identifiers in `labels`, in which `_`, `+` and `%20` may stand for spaces.

    A label is scanned with spaces for those separators, and then verbatim after `cue` unless that
    is the same string. Neither scan covers the other: a token contains underscores, and a cue can
    suppress a rule as well as trigger one, as `Total: ` does for a phone number.
    """
    spaced_labels = [
        label if "@" in label or " " in label else _replace_separators(label) for label in labels
    ]
    spans_by_index = finder.find_spans(spaced_labels, use_models)
    indices = [index for index, label in enumerate(labels) if cue or spaced_labels[index] != label]
    verbatim_spans = finder.find_spans([cue + labels[index] for index in indices], use_models=False)
    for subset_index, spans in verbatim_spans.items():
        label_spans = [
            span._replace(start=max(0, span.start - len(cue)), end=span.end - len(cue))
            for span in spans
            if span.end > len(cue)
        ]
        if label_spans:
            index = indices[subset_index]
            spans_by_index[index] = merge_spans([*label_spans, *spans_by_index.get(index, ())])
    return spans_by_index


def find_in_field(finder: Finder, field_name: str, values: list[str]) -> SpansByIndex:
    """Return the identifiers in `values`, with `field_name` as a cue, like a label in a form."""
    return find_in_labels(finder, values, cue=f"{field_name.replace('_', ' ').capitalize()}: ")


def find_in_ids(finder: Finder, ids: list[str]) -> SpansByIndex:
    """Return the identifiers in `ids`.

    Models classify many opaque ids as accounts, so they run only on ids that contain words.
    """
    spans_by_index = find_in_labels(finder, ids, use_models=False)
    if finder.has_models:
        indices = [index for index, value in enumerate(ids) if _NAME_WORDS_PATTERN.search(value)]
        model_spans = find_in_labels(finder, [ids[index] for index in indices])
        spans_by_index |= {indices[index]: spans for index, spans in model_spans.items()}
    return spans_by_index


def find_in_keys(finder: Finder, keys: list[str]) -> SpansByIndex:
    """Return the identifiers in the object keys `keys`.

    Most keys are field names, so models only decide whether an entire key is a person's name.
    """
    spans_by_index = finder.find_spans(keys, use_models=False)
    indices = [index for index, key in enumerate(keys) if _NAME_CANDIDATE_PATTERN.fullmatch(key)]
    for subset_index, spans in finder.find_spans([keys[index] for index in indices]).items():
        index, span = indices[subset_index], spans[0]
        if span.type == "NAME" and span.start == 0 and span.end == len(keys[index]):
            spans_by_index[index] = spans
    return spans_by_index


def _replace_separators(label: str) -> str:
    """Replace each word separator in `label` with as many spaces, so that offsets stay valid."""
    return _WORD_SEPARATOR.sub(lambda match: " " * len(match[0]), label)
