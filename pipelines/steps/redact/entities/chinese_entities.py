"""Refines a model's Chinese names, places and institutions, and finds further ones by pattern."""

import re
from collections.abc import Iterable, Iterator

from sievework.pipelines.steps.redact.characters import HAN, SEPARATOR
from sievework.pipelines.steps.redact.chinese_words import (
    COMMON_SURNAME,
    GIVEN_NAME_CHARACTER,
    PROPER_NOUN_TAGS,
    SURNAME,
    TITLES_AFTER,
    Word,
    is_ordinary_word,
    is_personal_name,
    is_word_aligned,
    segment_words,
)
from sievework.pipelines.steps.redact.entities.medical_terms import is_medical_term
from sievework.pipelines.steps.redact.entities.regions import is_large_region
from sievework.pipelines.steps.redact.spans import Bounds, Span
from sievework.pipelines.steps.redact.taggers import PROPER_NOUN, Entity

_HAN_RUN = re.compile(f"[{HAN}·]+")
_PASSAGE = re.compile(r"(?s).{1,400}(?:[\n。!?;]|$)|.{400}")
# The characters with which foreign names are transliterated.
_TRANSLITERATION_CHARACTERS = (
    "阿埃艾爱安昂奥巴芭拜班邦保鲍贝本比彼毕宾波伯勃博卜布采策查察茨达戴黛丹道德登邓迪狄蒂丁杜顿敦多厄恩尔耳法凡菲费芬冯佛夫弗"
    "福伏盖甘冈戈哥格根贡古圭哈海汉豪赫黑亨洪胡华霍基吉加贾杰捷金卡喀凯坎康考柯科克肯库夸奎昆拉腊莱赖兰朗劳勒雷蕾黎里理莉丽利"
    "列林琳隆卢鲁路露伦罗洛萝马玛迈麦曼芒梅门蒙米密缪摩莫墨默姆穆娜纳乃奈南内尼妮涅宁纽努诺欧帕派潘庞佩彭皮匹珀普齐奇契恰钱乔"
    "切琴琼丘热茹瑞若撒萨塞赛桑瑟森沙莎尚绍舍什施史舒丝斯松苏索塔泰坦汤唐特滕提铁廷通图托陀瓦万旺威韦维伟魏温文翁沃乌伍西希昔"
    "锡夏肖谢辛欣休逊雅亚扬耶叶伊依因英尤约泽扎詹哲珍芝朱卓兹祖佐嘎"
)
_FOREIGN_NAME_PART = f"(?:·[{HAN}][{_TRANSLITERATION_CHARACTERS}]{{0,12}})"
_FOREIGN_NAME = re.compile(f"[{_TRANSLITERATION_CHARACTERS}]{{2,12}}{_FOREIGN_NAME_PART}{{0,6}}")
_FULL_NAME = re.compile(
    f"(?!由){SURNAME}(?:某某?|(?:(?!{TITLES_AFTER}){GIVEN_NAME_CHARACTER}){{1,2}})"
)
_OCCUPATION = re.compile("...[师官尉校员长科]$")
_FORMS_OF_ADDRESS = (
    "阿姨|叔叔|大爷|大妈|大姐|大哥|奶奶|爷爷|师傅|老板|同学|博士|院长|校长|局长|书记|护士长"
)
_TITLE = re.compile(rf"(?:主治|副?主任)?(?:{TITLES_AFTER}|{_FORMS_OF_ADDRESS})")
_CLAUSE_START = r"(?<![^\0\n。，;:、(\s])"
_NAME_PATTERNS = [
    # The subject of a biography or of a case.
    rf"{_CLAUSE_START}(?!由)({SURNAME}[{HAN}]{{1,2}}?)"
    r"(?=[，,:( ]{1,2}(?:[男女][，,性)]|\d{1,3}岁|汉族)"
    r"|(?:[是为，]|作为)一[位名]|，?(?:今年|现年)\d)",
    rf"(?=({SURNAME}{GIVEN_NAME_CHARACTER}{{0,2}}?){_TITLE.pattern})",
    rf"(?=([{_TRANSLITERATION_CHARACTERS}]{{1,8}}{_FOREIGN_NAME_PART}{{1,6}}))",
]
_CUED_NAME = re.compile(
    r"(?:\d床|其[子女妻夫父母兄弟姐妹]|儿子|女儿|妻子|丈夫|[父母]亲|我[爸妈哥姐弟妹]|同事|同学|朋友|记者"
    rf"|医[生师][为是]?|护士|我是):?(?={SURNAME})"
)
# Words that mostly take a person as their object.
_PERSON_CUE = re.compile(
    f"(?:[跟给让找叫问替]|[碰遇见]到|联系|通知|告诉|麻烦|感谢|客户|查一?下|(?<![{HAN}]))(?={SURNAME}[{HAN}])"
)
_NICKNAME = re.compile(
    rf"[小老]{SURNAME}|[小阿]{GIVEN_NAME_CHARACTER}|({GIVEN_NAME_CHARACTER})\1|{COMMON_SURNAME}[哥姐叔姨总]"
)
_HANDLE = re.compile(rf"(?<![A-Za-z0-9@])@([\w-]{{0,20}}[{HAN}][\w-]{{0,20}})")
_INSTITUTION_WORDS = (
    "医院|卫生院|诊所|保健院|卫生服务中心|疗养院|养老院|[一二三四五六七八九附]院|(?<!统)[一二三四五六七八九附]中"
    "|大学|学院|[中小]学|幼儿园|(?:有限)?公司|集团|科技|银行|支行|研究[所院]|事务所|派出所|法院"
)
_INSTITUTION_END = re.compile(f"(?:{_INSTITUTION_WORDS})")
_GENERIC_QUALIFIER = re.compile(
    "当地|网上|上级|下级|基层|其他|正规|专科|社区|附近|[多一这那哪]家|[该我本外]|中国|全国|国家"
)
# An employer, a school or a hospital whose name is made of ordinary words or is abbreviated.
_ATTENDED_INSTITUTION = re.compile(
    rf"(?:在|就职于|任职于|供职于)({GIVEN_NAME_CHARACTER}{{3,10}}?)(?:上班|任职|实习|就职|担任)"
    rf"|[在于到去由和]({GIVEN_NAME_CHARACTER}{{2,8}}?(?:[中小]学|幼儿园|附?[一二三四五六]院))"
)
_FUNCTION_TAGS = ("uj", "ul", "y", "e", "o", "p", "c", "r", "t")
_PLACE_SUFFIX = re.compile(".[市县区镇乡村路街湖山]$|.(?:大厦|广场|小区|公园)")
# Like a country, a national institution identifies nobody. A hospital or a university does.
_NATIONAL_INSTITUTION = re.compile("(?:中[国央华]|全国|国[务家])[^医大]*$")
_MAX_INSTITUTION_LENGTH, _MAX_PERSON_LENGTH = 12, 6


def list_passages(text: str, start: int, end: int) -> list[Bounds]:
    """Split `text[start:end]` into passages of about 400 characters, at sentence ends."""
    return [match.span() for match in _PASSAGE.finditer(text, start, end)]


def refine_entities(text: str, entities: Iterable[Entity]) -> Iterator[Span]:
    """Yield the Chinese parts of `entities`, except medical terms, regions and ordinary words."""
    for entity in entities:
        for run in _HAN_RUN.finditer(text, entity.start, entity.end):
            start, end = run.span()
            if is_medical_term(text, start, end) or is_large_region(run[0]) or run[0][-1] == "族":
                continue
            span = entity._replace(start=start, end=end).to_span()
            if span.type in ("NAME", PROPER_NOUN):
                names = _refine_name(text, span)
                yield from (
                    name for name in names if not is_medical_term(text, name.start, name.end)
                )
            elif _has_proper_word(text, start, end) and not _NATIONAL_INSTITUTION.match(run[0]):
                yield span


def _has_proper_word(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` contains a proper noun of several characters."""
    words = [*segment_words(text, start, end), *segment_words(text, start, end, guess_unknown=True)]
    return end - start > 1 and any(
        word.tag.startswith(PROPER_NOUN_TAGS)
        and word.length > 1
        and start <= word.start
        and word.end <= end
        and not is_ordinary_word(text, word)
        and not is_medical_term(text, word.start, word.end)
        for word in words
    )


def _trim_ordinary_words(text: str, start: int, end: int) -> Bounds | None:
    """Return the bounds without ordinary words at either end, or None if under two characters."""

    def is_non_name(word: Word) -> bool:
        return is_ordinary_word(text, word) or word.tag in _FUNCTION_TAGS

    words = segment_words(text, start, end)
    while words and is_non_name(words[0]):
        start = words.pop(0).end
    while words and is_non_name(words[-1]):
        end = words.pop().start
    return (start, end) if end - start > 1 else None


def _refine_name(text: str, span: Span) -> Iterator[Span]:
    """Yield `span` fitted to word boundaries: a model often truncates or overextends a name."""
    if title := _TITLE.search(text, span.start, span.end):
        span = span._replace(end=title.start())
    if span.end == span.start or _OCCUPATION.search(text, span.start, span.end):
        return
    for start in range(max(0, span.start - 1), min(span.end, span.start + 2)):
        if (end := _match_full_name(text, start)) and end >= min(span.end, start + 3):
            yield Span(start, end, "NAME", span.detector)
            if span.end - end > 1:
                yield from _refine_name(text, span._replace(start=end, type=PROPER_NOUN))
            return
    name = _FULL_NAME.match(text, span.start, span.end)
    if (
        name
        and span.type == "NAME"
        and span.end - name.end() <= 1
        and _starts_with_surname(text, name)
    ):
        yield Span(*name.span(), "NAME", span.detector)  # its end joins the next word by chance
    elif _PLACE_SUFFIX.search(text, span.start, span.end):
        yield span._replace(type="PLACE")
    elif (foreign_name := _FOREIGN_NAME.match(text, span.start)) and foreign_name.end() >= span.end:
        start, end = foreign_name.span()
        if is_word_aligned(text, start, end) and _trim_ordinary_words(text, start, end):
            yield Span(start, end, "NAME", span.detector)
    elif span.type == "NAME" and (bounds := _trim_ordinary_words(text, span.start, span.end)):
        is_short = bounds[1] - bounds[0] <= _MAX_PERSON_LENGTH
        if is_short and _has_proper_word(text, *bounds):
            yield Span(*bounds, "NAME", span.detector)


def _starts_with_surname(text: str, name: re.Match[str]) -> bool:
    """Return whether the first character of `name` is a word by itself, and not a classifier.

    Return False if the last character starts a medical term.
    """
    first_word = segment_words(text, *name.span())[0]
    if is_medical_term(text, name.end() - 1, name.end() + 1):
        return False
    is_classifier = text[name.start() - 1] in "这那哪每几一两"
    return first_word.start == name.start() and first_word.length == 1 and not is_classifier


def _match_full_name(text: str, start: int) -> int | None:
    """Return the end of the longest full name at `start` that ends at a word boundary, or None."""
    match = _FULL_NAME.match(text, start)
    for end in range(match.end(), start + 1, -1) if match else ():
        if is_personal_name(text, start, end) and not is_medical_term(text, start, end):
            return end
    return None


def find_spans_by_pattern(text: str) -> Iterator[Span]:
    """Yield the names and institutions in `text` that match a pattern."""
    yield from _find_names(text)
    yield from _find_attended_institutions(text)
    yield from _find_institutions(text)


def _find_names(text: str) -> Iterator[Span]:
    for pattern in _NAME_PATTERNS:
        for match in re.finditer(pattern, text):
            if (
                "·" in match[1]
                or is_personal_name(text, *match.span(1))
                or _is_name_with_demographics(text, match)
            ):
                yield Span(*match.span(1), "NAME", "rule:name_zh")
    for match in _CUED_NAME.finditer(text):
        if end := _match_full_name(text, match.end()):
            yield Span(match.end(), end, "NAME", "rule:cue")
    for match in _PERSON_CUE.finditer(text):
        end = _match_full_name(text, match.end())
        if end and _is_out_of_vocabulary_name(text, match.end(), end):
            yield Span(match.end(), end, "NAME", "rule:name_zh")
    for match in _NICKNAME.finditer(text):
        if _is_nickname(text, *match.span()):
            yield Span(*match.span(), "NAME", "rule:nickname")
    for match in _HANDLE.finditer(text):
        yield Span(*match.span(1), "NAME", "rule:handle")


def _find_attended_institutions(text: str) -> Iterator[Span]:
    """Yield the employers, schools and hospitals that follow a cue such as `就职于`."""
    for match in _ATTENDED_INSTITUTION.finditer(text):
        start, end = match.span(match.lastindex or 0)
        if len(segment_words(text, start, end)) == 1 or _GENERIC_QUALIFIER.match(text, start):
            continue  # a category of institution, and not a particular one
        if is_word_aligned(text, start, end) and _is_noun_phrase(text, start, end):
            yield Span(start, end, "INSTITUTION", "rule:cue")


def _is_out_of_vocabulary_name(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is not in the dictionary, and Jieba guesses a name."""
    guessed_words = segment_words(text, start, end, guess_unknown=True)
    has_only_name_parts = all(
        word.tag.startswith("nr") or word.length == 1 for word in guessed_words
    )
    has_name = any(word.tag.startswith("nr") and word.end > start + 1 for word in guessed_words)
    return len(segment_words(text, start, end)) > 1 and has_only_name_parts and has_name


def _is_noun_phrase(text: str, start: int, end: int) -> bool:
    tags = [word.tag for word in segment_words(text, start, end)]
    return tags[0] not in ("r", "m", "f", "d", "p", "v") and tags[-1] not in ("f", "s", "d", "t")


def _is_name_with_demographics(text: str, match: re.Match[str]) -> bool:
    """Return whether `match` precedes a sex or an age, and is not a single ordinary word."""
    words = segment_words(text, *match.span(1))
    return bool(match[0]) and not (len(words) == 1 and is_ordinary_word(text, words[0]))


def _is_nickname(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is a nickname (`小芸`), not a common word (`小腿`)."""
    if not is_word_aligned(text, start, end) or is_medical_term(text, start, end):
        return False
    words = segment_words(text, start, end)
    if len(words) == 1:
        return words[0].tag.startswith("nr") and not is_ordinary_word(text, words[0])
    guessed_words = segment_words(text, start, end, guess_unknown=True)
    return any(word.tag.startswith(("nr", "ns")) for word in (*words, *guessed_words))


def _find_institutions(text: str) -> Iterator[Span]:
    """Yield each word such as `医院` (hospital) together with the proper name that precedes it."""
    for suffix in _INSTITUTION_END.finditer(text):
        start, is_named = suffix.start(), False
        min_start = max(0, start - _MAX_INSTITUTION_LENGTH)
        min_start = max(min_start, text.rfind(SEPARATOR, min_start, start) + 1)
        for word in reversed(segment_words(text, min_start, start + 1, guess_unknown=True)):
            # An abbreviation, such as `北医`, has its own tag.
            is_name = word.tag.startswith(PROPER_NOUN_TAGS) or (
                word.tag == "j" and word.end <= suffix.start()
            )
            is_part = is_name or (word.length > 1 and word.tag in ("n", "m", "b", "vn"))
            if word.end <= suffix.start() and (
                not is_part or _GENERIC_QUALIFIER.match(text, word.start)
            ):
                break
            if is_name and word.start < suffix.start():
                start, is_named = word.start, True
        if is_named and not _NATIONAL_INSTITUTION.search(text, start, suffix.end()):
            yield Span(start, suffix.end(), "INSTITUTION", "rule:facility")
