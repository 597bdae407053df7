"""Regions that are too large to identify a person. HIPAA's Safe Harbor allows them to stay."""

import re
from functools import cache

US_STATES = (
    "Alabama,Alaska,Arizona,Arkansas,California,Colorado,Connecticut,Delaware,Florida,Hawaii,Idaho,"
    "Illinois,Indiana,Iowa,Kansas,Kentucky,Louisiana,Maine,Maryland,Massachusetts,Michigan,"
    "Minnesota,Mississippi,Missouri,Montana,Nebraska,Nevada,New Hampshire,New Jersey,New Mexico,"
    "North Carolina,North Dakota,Ohio,Oklahoma,Oregon,Pennsylvania,Rhode Island,South Carolina,"
    "South Dakota,Tennessee,Texas,Utah,Vermont,West Virginia,Wisconsin,Wyoming"
).replace(",", "|")
_PROVINCES = (
    "河北|山西|辽宁|吉林|黑龙江|江苏|浙江|安徽|福建|江西|山东|河南|湖北|湖南|广东|海南|四川|贵州|云南|陕西"
    "|甘肃|青海|内蒙古|广西|西藏|宁夏|新疆"
)
_OTHER_REGIONS = re.compile(
    rf"{US_STATES}|U\.?S\.?A?|UK|America|England|Scotland|Wales|Britain|Turkey"
    rf"|(?:{_PROVINCES})省?|中华(?:人民共和国)?|[欧亚非美]洲|欧美|大陆|内地"
)
_QUALIFIER = re.compile(r"^(?:(?:North|South|East|West)(?:ern)?|Central|(?:Republic|Kingdom) of) ")


@cache
def _list_territories() -> frozenset[str]:
    """Return the English and Chinese names of countries and world regions."""
    from babel import Locale

    return frozenset(
        name for locale in ("en", "zh") for name in Locale(locale).territories.values()
    )


def is_large_region(name: str) -> bool:
    """Return whether `name` is a continent, a country, a US state or a Chinese province."""
    variants = {name, _QUALIFIER.sub("", name)}
    return any(
        variant in _list_territories() or _OTHER_REGIONS.fullmatch(variant) for variant in variants
    )
