"""Rejects records by the words that they contain, or by their URL."""

import re
from functools import cache
from typing import Any

import numpy as np
from pydantic import Field

from sievework.config.section import Lines
from sievework.pipelines.batch import Batch
from sievework.pipelines.read import fields
from sievework.pipelines.steps.filters.base import FilterSettings, FilterStep

_URL = re.compile(r"(?:[a-z+]+://)?(?:[^/@]*@)?([^/:?#]*)(?::\d*)?(.*)", re.S)
_MAX_DOMAIN_LABELS = 20


class BlocklistSettings(FilterSettings):
    words: Lines = Field(
        (), description="Words or phrases, in any case: a list, or a .txt file with one per line."
    )
    urls: Lines = Field(
        (), description="Domains (with their subdomains) or URL prefixes: a list or a .txt file."
    )
    url_field: str = Field("url", description="The field with a record's URL.")


class BlocklistFilter(FilterStep[BlocklistSettings]):
    """Drop records that contain a listed word or come from a listed URL."""

    key = "filter.blocklist"
    settings_type = BlocklistSettings

    def apply(self, batch: Batch) -> Batch:
        if self.settings.urls:
            prefixes = _group_paths_by_domain(self.settings.urls)
            urls = fields.cast_to_text(
                fields.find_column(batch.rows, self.settings.url_field)
            ).to_pylist()
            is_blocked = np.array(
                [_is_blocked(url, prefixes) if url else False for url in urls], bool
            )
            batch = self.flag_rows(batch, is_blocked, "blocked_url", is_blocked.astype(float))
        if any(self.settings.words):
            pattern, texts = compile_word_pattern(self.settings.words), batch.text.to_pylist()
            counts = np.array([len(pattern.findall(text or "")) for text in texts])
            batch = self.flag_rows(batch, counts > 0, "blocked_word", counts)
        return batch


@cache
def compile_word_pattern(words: tuple[str, ...], ignore_case: bool = True) -> Any:
    """Compile an RE2 pattern that matches any of `words`.

    Only ASCII letters and digits require a word boundary, since Chinese has none.
    """
    import re2

    def get_boundary(character: str) -> str:
        return r"\b" if character.isascii() and character.isalnum() else ""

    options = re2.Options()
    options.max_mem, options.longest_match, options.case_sensitive = 1 << 30, True, not ignore_case
    alternatives = (
        get_boundary(word[0]) + re2.escape(word) + get_boundary(word[-1])
        for word in sorted(words)
        if word
    )
    return re2.compile("|".join(alternatives), options)


def _split_url(url: str) -> tuple[str, str]:
    """Return the domain and the path of `url`, in lower case."""
    match = _URL.fullmatch(url.strip().lower())
    assert match
    return match[1].removeprefix("www.").rstrip("."), match[2]


@cache
def _group_paths_by_domain(urls: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    paths: dict[str, tuple[str, ...]] = {}
    for domain, path in map(_split_url, urls):
        paths[domain] = (*paths.get(domain, ()), path.rstrip("/"))
    return paths


def _is_blocked(url: str, path_prefixes: dict[str, tuple[str, ...]]) -> bool:
    host, path = _split_url(url)
    labels = host.split(".")[-_MAX_DOMAIN_LABELS:]
    domains = (".".join(labels[index:]) for index in range(len(labels)))
    return any(path.startswith(path_prefixes.get(domain, ())) for domain in domains)
