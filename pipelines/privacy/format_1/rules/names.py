"""Personal names next to a cue.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re

from sievework.pipelines.privacy.format_1.rules.rule import (
    HAN,
    LETTER,
    UPPER,
    Bounds,
    Match,
    Rule,
    build_cue_rule,
    get_text_after,
    get_text_before,
)

# The most frequent surnames in mainland China, Taiwan and Hong Kong come first.
_SURNAMES = (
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
_SURNAME = f"(?:{_COMPOUND_SURNAMES}|[{_SURNAMES}])"
_COMMON_SURNAME = f"(?:{_COMPOUND_SURNAMES}|[{_SURNAMES[:118]}傅萧阎欧])"
_FUNCTION_WORDS = (
    "的了是在和与及或等于因被把将就也都很不没有说称对从到为由已曾现系患诉这那他她您请均某"
)
_GIVEN_NAME_CHARACTER = f"(?:(?![{_FUNCTION_WORDS}])[{HAN}])"
_TRAILING_TITLES = "先生|女士|小姐|太太|同志|医生|医师|大夫|护士|教授|律师|老师|主任|经理"
_COMMON_WORD = re.compile(
    "高血|经[过由理济]|高热|高度|高龄|高级|高校|高中|白细|白血|白天|黄疸|常[见规用年有]|方[面法式便案向可]|任[何务意职财副总]|成[立为]|曾[经任]|周[围期岁]"
    "|管理|程[度序]|许多|严[重格]|康复|金[额融]|余[额下]|于[是此今]|文[件化]|石油|马上|张[力开]|万[元一]|易[于怒]|武[汉装警]|江[苏西]|苏州|郑州|林业|陆[续军]"
    "|何[时种]|范围|谢谢|段[落时]|史上|施[工行]|洪水|温[度暖]|毛[发细病]|龙头|雷达|付[款费]|熊猫|叶[酸片]|罗马|田径|夏[天季]|董事|顾[问客]|韩国|唐[代朝]|宋[代朝]"
)
_PART = rf"(?:[{UPPER}](?:[{LETTER}]|['’-](?=[{UPPER}])){{1,24}}+|[A-Z]\b\.?)"
_PARTICLE = "(?:(?:van|von|de|del|da|di|der|la|le|bin|al) ){0,2}"
_ENGLISH_NAME = rf"{_PARTICLE}{_PART}(?: {_PARTICLE}{_PART}){{0,3}}(?:\n{_PART}(?=,? [a-z]))?"
_STOP_WORD = re.compile(
    r"\b(?:I|A|The|This|That|He|She|It|We|They|You|Your|My|Is|Was|Has|In|On|At|And|But|If|No|Not|None|What|How"
    r"|Sirs?|Madam|All|Team|Customer|Doctor|Patient|Friends?|Colleagues?|Readers?|Visitors?|Users?|Members?|Parents?|Editor|President|Speaker|Chairman"
    r"|Mr|Mrs|Ms|Dr|MD|PhD|RN|DOB|MRN|SSN|ID|Age|Date|Phone|Tel|Email|Address|Sex|Male|Female|Unknown|Yes|Hello|Hi"
    r"|SAID|SAYS|IS|WAS|HAS|TO|OF|AND|IN|ON|FOR|Pepper|Inc|Corp|Ltd)\b(?!\.(?<=[AI]\.))"
)


def _trim_at_stop_word(match: Match) -> bool | Bounds:
    value = match["v"]
    stop_word = _STOP_WORD.search(value) or re.search(
        r"(?<=[a-z]{2}\s[A-Z]\.) [A-Z][a-z]{1,3} [a-z]", value
    )
    name = value[: stop_word.start()].rstrip() if stop_word else value
    if (
        not stop_word and " " in name and get_text_after(match, 1) == ":"
    ):  # the label of the next field
        name = name.rpartition(" ")[0]
    if get_text_before(match, 6) == "whose ":  # the name of a company
        return False
    return bool(name) and (match.start("v"), match.start("v") + len(name))


def _validate_full_name(match: Match) -> bool | Bounds:
    bounds = _trim_at_stop_word(match)
    name = match.string[slice(*bounds)] if isinstance(bounds, tuple) else ""
    is_title = get_text_before(match, 4).lower() == "the " and match[0][0].isupper()
    return " " in name and not name.isupper() and not is_title and bounds


def _is_chinese_name(match: Match) -> bool:
    return not _COMMON_WORD.match(match["v"])


_NAME_BOUNDARY = (
    rf"(?![{HAN}])|(?=[的是在于因和与男女系现今诉说称]|{_TRAILING_TITLES}|身份|电话|手机|性别|年龄"
    r"|住院|负责)"
)

RULES = [
    Rule(
        "NAME",
        "title",
        (
            r"[^a-z](?:mrs?|ms|mx|miss|dr|prof|professor|doctor|nurse)(?:\. ?| )[^a-z ]"
            r"|[^a-z](?:mrs?|ms|mx|miss|dr|prof|professor|doctor|nurse)(?:\. ?| )(?-i:[A-Z])"
        ),
        (
            r"\b(?:Mrs?|Ms|Mx|Miss|Dr|Prof|Professor|Doctor|Nurse|MRS?(?=\.)|DR(?=\.))(?:\. ?"
            rf"| )(?P<v>{_ENGLISH_NAME})"
        ),
        _trim_at_stop_word,
        lookback=16,
    ),
    build_cue_rule(
        "NAME",
        "(?:my|his|her|patient'?s?|customer'?s?|client'?s?|full|first|last|given|family|maiden"
        "|legal|holder) name|surname"
        "|card holder|account holder|next of kin|emergency contact",
        "",
        rf"{_ENGLISH_NAME}(?:, {_PART}(?= {{2}}|\n|\0))?",
        _trim_at_stop_word,
        gap=r"(?:[\"']? ?[:=]| is:?| was|'s)[ \t\"']{0,4}",
    ),
    build_cue_rule(
        "NAME",
        (
            "name|patient|pt|attending|physician|surgeon|customer|client|beneficiary|insured"
            "|contact|attn|signed(?: off)?(?: by)?"
        ),
        "",
        rf"(?:{_PART}, )?{_ENGLISH_NAME}",
        _validate_full_name,
        gap=r":[ \t]{0,4}",
        prefilter=":",
    ),
    build_cue_rule(
        "NAME",
        "dear|sincerely,|regards,|(?:patient|man|woman|male|female|boy|girl) named",
        "",
        _ENGLISH_NAME,
        _trim_at_stop_word,
        gap=r"\s{1,2}",
    ),
    build_cue_rule(
        "NAME",
        "patient",
        "",
        rf"{_ENGLISH_NAME}(?=,| \(| (?:was|is|has|had|presented|reports)\b)",
        _validate_full_name,
        gap=",? ",
    ),
    build_cue_rule(
        "NAME",
        "",
        "姓名|名字|联系人|联络人|收件人|收货人|持卡人|户名|投保人|被保险人|借款人|申请人|签名|患者|病人|家属|医生|医师|护士|客户",
        rf"[{HAN}]{{2,4}}?(?:·[{HAN}]{{1,8}}){{0,2}}(?:{_NAME_BOUNDARY})",
        lambda match: (
            match[0][:2] == "姓名"
            or bool(re.match(_SURNAME, match["v"]) and _is_chinese_name(match))
        ),
        gap="[\"']?: ?[\"']?",
    ),
    build_cue_rule(
        "NAME",
        "",
        "姓名|我叫|名叫|名字叫|名字是",
        rf"{_SURNAME}(?:{_GIVEN_NAME_CHARACTER}{{1,2}}?(?:{_NAME_BOUNDARY})|{_GIVEN_NAME_CHARACTER}{{1,2}})",
        _is_chinese_name,
        gap="[为是 ]?",
    ),
    build_cue_rule(
        "NAME",
        "",
        "患者|患儿|病人|伤者|死者|客户|联系人|持卡人|被告人?|原告|当事人|嫌疑人|医生|医师|家属",
        rf"{_COMMON_SURNAME}(?:某某?|{_GIVEN_NAME_CHARACTER}{{1,2}}?(?:{_NAME_BOUNDARY}))",
        _is_chinese_name,
        gap="[为是 ]?",
    ),
    Rule(
        "NAME",
        "title_zh",
        "先生|女士|小姐|医生|医师|大夫",
        rf"(?P<v>{_COMMON_SURNAME}{_GIVEN_NAME_CHARACTER}{{0,2}}?)(?:主治|副?主任)?(?:先生|女士|小姐|医生|医师|大夫)",
        lambda match: _is_chinese_name(match) and match["v"] not in ("任", "史"),
        lookback=10,
    ),
]
