"""Segments Chinese with Jieba's dictionary, and recognises Chinese personal names."""

import re
from typing import NamedTuple

from sievework.pipelines.steps.redact.characters import HAN, SEPARATOR

# The most common in mainland China, Taiwan and Hong Kong come first.
SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗郑梁谢宋唐许邓韩冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭陆"
    "范汪廖石金韦贾夏付方邹熊白孟秦邱侯江尹薛闫雷龙黎史陶贺毛段郝顾龚邵覃武钱戴严莫孔常汤赖万康易乔文施洪辛柯庄温牛樊葛"
    "邢安齐伍庞颜倪聂章鲁岳翟殷詹申耿关兰焦俞左柳甘祝包宁尚符舒阮纪梅童凌毕单季裴霍涂成苗谷盛曲翁冉骆蓝路游靳管柴蒙鲍华"
    "喻祁蒲房滕屈饶解牟艾尤阳时穆农司卓古吉缪简车项连芦麦褚娄窦戚岑景党宫费卜冷晏席卫米柏宗瞿桂全佟应臧闵苟邬边卞姬师仇"
    "栾隋商刁沙荣巫寇桑郎甄丛仲虞敖巩明佘池查麻苑迟邝官封谈匡鞠惠荆乐冀郁胥南班储原栗燕楚鄢劳谌奚皮粟冼蔺楼盘满闻位厉伊"
    "仝区郜海阚花权强帅屠豆朴盖练廉禹井祖漆巴丰支卿国狄平计索宣晋相初门云容敬来扈晁芮都普阙浦戈伏鹿薄邸雍辜羊乌母裘亓修"
    "邰赫杭况那宿鲜印逯隆茹诸战慕危玉银亢嵇公哈湛宾戎勾茅利居揭干但尉冶斯元束檀衣信展阴昝智幸奉植衡富尧闭由傅萧阎向欧贝"
    "钮贲濮昌凤酆郗汲糜松隗宓蓬秋钭韶蓟咸籍莘璩寿寻"
)
_COMPOUND_SURNAMES = (
    "欧阳|司马|上官|诸葛|东方|皇甫|尉迟|公孙|慕容|长孙|司徒|夏侯|令狐|宇文|端木|南宫|轩辕|申屠"
)
_COMMON_SURNAME_COUNT = 118
SURNAME = f"(?:{_COMPOUND_SURNAMES}|[{SURNAMES}])"
COMMON_SURNAME = f"(?:{_COMPOUND_SURNAMES}|[{SURNAMES[:_COMMON_SURNAME_COUNT]}傅萧阎欧])"
_GRAMMATICAL_CHARACTERS = (
    "的了是在和与及或等于因被把将就也都很不没有说称对从到为由已曾现系患诉这那他她您请均某"
    "啊吗呢吧呀哦嘛较去让给要做"
)
GIVEN_NAME_CHARACTER = f"(?:(?![{_GRAMMATICAL_CHARACTERS}])[{HAN}])"
TITLES_AFTER = "先生|女士|小姐|太太|同志|医生|医师|大夫|护士|教授|律师|老师|主任|经理"
# Alone, each is more often a preposition, an adverb or a numeral than a surname.
_FUNCTION_WORDS = frozenset("于曾常何任方成万时向和余都应那全从由来单包管解关易安明相初能家经祝")
# The dictionary tags these ordinary words as personal names.
_MISTAGGED_WORDS_TEXT = (
    "顾客 谢谢 高血压 高热 高龄 高烧 高危 高明 高薪 高端 高三 高二 高一 黄疸 黄斑 黄金 黄痰 白血病 "
    "白带 白斑 白痰 康复 文明 任由 许可 孙子 孙女 马屁 陈述 陈旧 张嘴 张开 张力 安静 安慰 "
    "熊猫 温柔 温暖 范例 叶酸 毛发 金黄色 梅毒 麻醉 多饮 麻木 苏醒 荣幸 祝福 祝愿 宝贝 齐全 "
    "乐观 智慧 易怒 陆续"
)
_MISTAGGED_WORDS = frozenset(_MISTAGGED_WORDS_TEXT.split())
PROPER_NOUN_TAGS = ("nr", "ns", "nt", "nz")  # person, place, organisation, other
_NON_GIVEN_NAME_TAGS = frozenset({"v", "d", "p", "c", "r", "m", "t", "f", "uj", "ul", "y", "ad"})
_CONTEXT_CHARACTERS = 8  # on each side of a range, segmented together with it
_DEPARTMENT = re.compile("..[科室院部]$|.族$")
_NAME_START = re.compile(f"{COMMON_SURNAME}|[小老阿]{COMMON_SURNAME}")
_FREQUENT_WORD_THRESHOLD = 60  # occurrences in the dictionary's corpus
_NAME = re.compile(rf"({SURNAME})(?:某某?|[{HAN}]{{0,2}})")


class Word(NamedTuple):
    start: int
    end: int
    tag: str  # Jieba's part of speech

    @property
    def length(self) -> int:
        return self.end - self.start


def segment_words(text: str, start: int, end: int, guess_unknown: bool = False) -> list[Word]:
    """Return the words that overlap `text[start:end]`.

    With `guess_unknown`, Jieba also proposes words that are not in its dictionary.
    """
    import rjieba

    offset = max(0, start - _CONTEXT_CHARACTERS)
    offset = max(offset, text.rfind(SEPARATOR, offset, start) + 1)
    words = []
    context = text[offset : end + _CONTEXT_CHARACTERS].partition(SEPARATOR)[0]
    for word, tag in rjieba.tag(context, guess_unknown):
        if offset < end and offset + len(word) > start:
            words.append(Word(offset, offset + len(word), tag))
        offset += len(word)
    return words


def is_word_aligned(text: str, start: int, end: int) -> bool:
    """Return whether `start` and `end` are both word boundaries in `text`."""
    words = segment_words(text, start, end)
    return bool(words) and (words[0].start, words[-1].end) == (start, end)


def is_ordinary_word(text: str, word: Word) -> bool:
    """Return whether `word` has several characters and is not a proper noun.

    The dictionary tags many frequent words as names, but few of those start with a surname.
    """
    import rjieba

    value = text[word.start : word.end]
    is_ambiguous = word.tag == "nr" and len(value) == 2 and not _NAME_START.match(value)
    if is_ambiguous and rjieba.suggest_freq(value) > _FREQUENT_WORD_THRESHOLD:
        return True
    is_proper = word.tag.startswith(PROPER_NOUN_TAGS)
    return len(value) > 1 and (value in _MISTAGGED_WORDS or not is_proper)


def is_personal_name(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is a surname with an optional given name.

    A range that is better explained as ordinary words is rejected.
    """
    if not (name := _NAME.fullmatch(text, start, end)):
        return False
    first_word, *other_words = words = segment_words(text, start, end)
    if first_word.start < start or words[-1].end > end:
        return False
    is_unit = name[1] in "周万米段包支张" and re.match(r"[\d这那哪每几一两三]", text[start - 1])
    is_adjective = name[1] in "高黄白严" and text[start - 1] in "偏很太较不发升增过稍"
    if (
        is_unit
        or is_adjective
        or words[-1].tag in ("y", "e", "uj", "ul", "vn")
        or _DEPARTMENT.search(name[0])
    ):
        return False
    if first_word.end > name.end(1):  # the dictionary has a longer word
        is_name = first_word.tag.startswith("nr") and not is_ordinary_word(text, first_word)
        return is_name and all(word.tag not in _NON_GIVEN_NAME_TAGS for word in other_words)
    if "某" in name[0]:
        return True
    if other_words:
        guessed_words = segment_words(text, start, end, guess_unknown=True)
        if len(guessed_words) == 1 and guessed_words[0].tag.startswith("nr"):
            return True
    is_ambiguous = name[1] in _FUNCTION_WORDS
    if not other_words:
        return not is_ambiguous or not re.match(f"[{HAN}]", text[start - 1])
    return not is_ambiguous and not all(word.tag in _NON_GIVEN_NAME_TAGS for word in other_words)
