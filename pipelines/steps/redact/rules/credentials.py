"""Rules for keys, tokens and passwords."""

import re

from sievework.pipelines.steps.redact.rules.rule import Match, Rule, build_cue_rule, get_text_after

_TOKEN_PREFIX = (
    r"(?:AKIA|ASIA|LTAI)[0-9A-Za-z]{12}|gh[pousr]_\w{12}|github_pat_\w{12}|glpat-[\w-]{12}"
    r"|xox[abprs]-[\w-]{10}|AIza[\w-]{20}|[sr]k_(?:live|test)_\w{10}|sk-[\w-]{18}|hf_[0-9A-Za-z]{24}"
    r"|npm_[0-9A-Za-z]{24}|pypi-AgE[\w-]{12}|SG\.[\w-]{20}|eyJ[\w-]{12}"
)
_PLACEHOLDER = re.compile(
    r"(?i)\$[{(]|\$[A-Z_a-z]+$|[<{%*\[\\]|\.\.\.|xxx|your|example|none$|null$|true$|false$|string\??$"
)
_EXPRESSION = re.compile(
    r"(?:[A-Za-z_][\w.]*)?[(\[].*|[a-z][a-z\d]*(?:_[a-z]+)+\d{0,3}|[A-Za-z_]\w*(?:\.\w+)+|[A-Za-z_-]+[.:!?]?|\d{1,3}\.?"
)

# The name of a variable, or a placeholder in an example, as in `client_secret` and `fake-key`.
_SECRET_NAME = re.compile(
    r"[A-Z]+(?:_[A-Z]+)+|(?i:(?:my)?(?:pass|passw(?:or)?d|secret|key|token|empty|test)|(?:fake|dummy)\w*)"
    r"|(?=.*(?i:key|secret|token|password))(?:[A-Za-z]+(?:[_-][A-Za-z]+)+|[A-Za-z]+(?:[A-Z][a-z]+)+)"
    r"|(?i:[a-z]{2,12}key)|[a-z-]+(?:/[a-z\d-]+){2,}"
)
_SECRET_VALUE = (
    r"(?<=\")(?:\\[!-~]|[!#-\[\]-~]){4,200}+(?=\")|(?<=')(?:\\[!-~]|[!-&(-\[\]-~]){4,200}+(?=')"
    r"|(?<![\"'])(?:(?![\"'`,;<>)}\]]|&\w+=)[!-~]){4,200}+"
)


def _is_random_token(match: Match) -> bool:
    """Return whether the value looks randomly generated, and not like words."""
    if _SECRET_NAME.fullmatch(match["v"]):
        return False
    token_body = match["v"][3:]
    return any(map(str.isdigit, token_body)) or not (token_body.islower() or "-" in token_body[3:])


def _is_literal_value(match: Match) -> bool:
    """Return whether the value is a secret, and not a variable, a call or a placeholder."""
    is_quoted = match.string[match.start("v") - 1] in "\"'"
    is_open_element = re.match(r"[\w-]+>", match[0]) and get_text_after(match, 2) != "</"
    if is_open_element or _SECRET_NAME.fullmatch(match["v"]):
        return False
    if "..." in match["v"] or (not is_quoted and re.match(r"\$[A-Za-z_]", match["v"])):
        return False
    return not _PLACEHOLDER.match(match["v"]) and (
        is_quoted or not _EXPRESSION.fullmatch(match["v"])
    )


def _has_key_data(match: Match) -> bool:
    """Return whether `match` contains Base64, unlike the constants of a PEM parser."""
    return bool(re.search("[A-Za-z0-9+/]{16}", match[0]))


RULES = [
    Rule(
        "SECRET",
        "token",
        rf"\W(?:{_TOKEN_PREFIX})",
        rf"\b(?P<v>(?:{_TOKEN_PREFIX})[\w-]*+(?:\.[\w-]{{8,}}+)*+)",
        _is_random_token,
    ),
    Rule(
        "SECRET",
        "private_key",
        "PRIVATE KEY(?: BLOCK)?-----",
        (
            r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:(?:[^\0-]|-(?!----)){0,20000}+"
            r"-----END [A-Z ]{0,40}-----|(?:(?:\s|\\n)*+[A-Za-z0-9+/=]{16,}+)++)"
        ),
        _has_key_data,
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
        _SECRET_VALUE,
        _is_literal_value,
        gap=r"[\"'*]{0,2}(?: ?(?:=>|[:=>]|是|为)(?:\*\* | )?| is:? )[\"'`]?",
    ),
    build_cue_rule("SECRET", "pin(?: code| number)?", "", r"\d{4,8}\b", gap=r"(?: ?[:=] ?| is )"),
]
