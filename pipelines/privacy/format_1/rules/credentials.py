"""Keys, tokens and passwords.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re

from sievework.pipelines.privacy.format_1.rules.rule import Match, Rule, build_cue_rule

_PREFIXED_TOKEN = (
    r"(?:AKIA|ASIA|LTAI)[0-9A-Za-z]{12}|gh[pousr]_\w{12}|github_pat_\w{12}|glpat-[\w-]{12}"
    r"|xox[abprs]-[\w-]{10}|AIza[\w-]{20}|[sr]k_(?:live|test)_\w{10}|sk-[\w-]{18}|hf_[0-9A-Za-z]{24}"
    r"|npm_[0-9A-Za-z]{24}|pypi-AgE[\w-]{12}|SG\.[\w-]{20}|eyJ[\w-]{12}"
)
_PLACEHOLDER = re.compile(r"(?i)[$<{%*\[]|\.\.\.|xxx|your|example|none$|null$|true$|false$|string$")
_EXPRESSION = re.compile(
    r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]\w*(?:\.\w+)+|[A-Za-z_-]+[.:!?]?|\d{1,3}\.?"
)


def _is_random_token(match: Match) -> bool:
    suffix = match["v"][3:]
    return any(map(str.isdigit, suffix)) or not (suffix.islower() or "-" in suffix[3:])


def _is_literal_value(match: Match) -> bool:
    """Return whether `match` is a value, and not a placeholder, a variable or a call."""
    is_quoted = match.string[match.start("v") - 1] in "\"'"
    return not _PLACEHOLDER.match(match["v"]) and (
        is_quoted or not _EXPRESSION.fullmatch(match["v"])
    )


RULES = [
    Rule(
        "SECRET",
        "token",
        rf"\W(?:{_PREFIXED_TOKEN})",
        rf"\b(?P<v>(?:{_PREFIXED_TOKEN})[\w-]*+(?:\.[\w-]{{8,}}+)*+)",
        _is_random_token,
    ),
    Rule(
        "SECRET",
        "private_key",
        "PRIVATE KEY(?: BLOCK)?-----",
        (
            r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[^\0-]"
            r"|-(?!----)){0,20000}+(?:-----END [A-Z ]{0,40}-----)?"
        ),
    ),
    Rule(
        "SECRET",
        "url_password",
        r"://[^\s/:@]{0,40}:[^\s/@]{1,40}@",
        r"://[^\s/:@\0]{0,40}+:(?P<v>[^\s/@\0]{1,40}+)@",
        _is_literal_value,
        lookback=90,
    ),
    build_cue_rule(
        "SECRET", "bearer|authorization: basic", "", r"[\w.~+/=-]{16,}+", _is_random_token, gap=" "
    ),
    build_cue_rule(
        "SECRET",
        "pass(?:word|wd|phrase|code)|pwd|secret(?: access)?(?: key)?|(?:api|access|private"
        "|account) key"
        "|(?:access|auth|api|refresh|session) token",
        "密码|密钥|口令",
        r"(?:(?![\"'`,;&<>)])[!-~]){4,200}+",
        _is_literal_value,
        gap=r"[\"']?(?: ?(?:[:=]|=>|是|为) ?| is:? )[\"']?",
    ),
    build_cue_rule("SECRET", "pin(?: code| number)?", "", r"\d{4,8}\b", gap=r"(?: ?[:=] ?| is )"),
]
