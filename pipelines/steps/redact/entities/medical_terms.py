"""Medical terms that resemble names. A finding that such a term covers is discarded."""

import re

from sievework.pipelines.steps.redact.characters import FIRST_HAN

_EPONYMS = (
    "Addison Adams Allen Alport Alzheimer Angelman Ann Apgar Arbor Arnold Ashworth Asperger "
    "Austin Babinski Baker Bankart Barlow Barr Barré Barre Barrett Barthel Bartholin Beck "
    "Becker Behçet Behcet Bell Berg Bethesda Billroth Bishop Blalock Boerhaave Bonferroni Bowen "
    "Braden Braxton Breslow Brown Broca Bruce Brudzinski Brugada Budd Buerger Burkitt Centor "
    "Charcot Charlson Cheyne Chiari Child Churg Chvostek Clark Cockcroft Colles Conn Coombs Cox "
    "Creutzfeldt Crohn Cullen Cushing Danlos DeBakey DiGeorge Dix Doppler Down Dressler "
    "Duchenne Duke Dukes Dupuytren Ebola Edinburgh Edwards Ehlers Eisenmenger Epley Epstein "
    "Epworth Ewing Fabry Fallot Fanconi Fisher Fleischner Foley Fontan Fournier Fowler "
    "Framingham Ganz Gaucher Gault Gehrig Geneva Gilbert Glasgow Gleason Goodpasture Gram "
    "Graves Guillain Hallpike Hamilton Hartmann Hashimoto Heimlich Henoch Hess Hickman Hicks "
    "Hirschsprung Hodgkin Holter Homans Horner Hunt Huntington Jackson Jakob Johnson Jones "
    "Kaplan Kaposi Karnofsky Kawasaki Kegel Kernig Killip Klinefelter Korsakoff Kruskal "
    "Kussmaul Lachman Langerhans Lewy Light Likert Lou Lyme Lynch Mallampati Mallory Mann "
    "Marfan Marie Mayo McBurney McMurray Meckel Meier Ménière Meniere Merkel Mohs Montreal "
    "Morse Morton Murphy Nile Nissen Noonan Norwood Osgood Osler Ottawa Paget Pap Parkinson "
    "Pearson Phalen Pick Pompe Prader Pratt Prinzmetal Pugh Rankin Ranson Raynaud Rett Reye "
    "Richter Ringer Rinne Romberg Rome Roux Sachs Schlatter Schönlein Seldinger Sjögren Sjogren "
    "Snellen Spearman Stevens Still Stokes Strauss Swan Takayasu Tanner Tay Tinel Tooth "
    "Tourette Trendelenburg Trousseau Turner Valsalva Virchow Waldenström Wallis Weber Wegener "
    "Weiss Wells Wernicke West Whipple White Whitney Wilcoxon Willebrand Willi Willis Wilms "
    "Wilson Wolff Zenker Zika Zollinger Ellison"
)
_EPONYM = rf"(?:{_EPONYMS.replace(' ', '|')})"
_NOUNS = (
    "disease|syndrome|disorder|sign|score|scale|criteria|classification|index|test|reflex|maneuver"
    "|manoeuvre|procedure|operation|surgery|repair|fundoplication|lymphoma|sarcoma|tumou?r|ulcer"
    "|palsy|phenomenon|triad|o?esophagus|thyroiditis|encephalopathy|aphasia|dementia|ataxia|angina"
    "|ana?emia|fracture|cyst|hernia|diverticulum|contracture|neuroma|catheter|drain|stain|virus"
    "|staging|stage|grade|class|formula|equation|rule|protocol|regression|correlation|curve|body"
    "|bodies|cell|monitor|position|lactate|smear|dystrophy|tear|lesion|gland|area|ultrasound|chorea"
    "|gangrene|factor|technique|exercise|contraction|breathing|respiration|assessment|inventory"
)
_QUALIFIERS = "coma|risk|heart|fall|muscular|depression|cognitive|ankle|exact|performance|rating"
# Only a hyphen joins two eponyms: `Wilson Parkinson` is a full name.
_EPONYM_WITH_NOUN = re.compile(
    rf"(?i)\b(?:(?:von|non|lou|ann|west|braxton)[ -])?{_EPONYM}(?:[-–]{_EPONYM}){{0,2}}(?:['’]s?)?"
    rf"(?: (?:{_QUALIFIERS})){{0,2}} (?:{_NOUNS})(?:e?s)?\b"
    r"|\b(?:Parkinson|Alzheimer|Crohn|Huntington|Hashimoto|Sj[oö]gren|Raynaud|Tourette|Asperger"
    r"|Hodgkin|M[eé]ni[eè]re)['’]s\b"
    r"|\b(?:Guillain-Barr[eé]|Kaplan-Meier|Apgar|Doppler|Holter|Gleason(?= \d))\b"
)
_BRANDS = (
    "Abilify Actos Adderall Advair Advil Aldactone Aleve Allegra Ambien Ancef Aricept Ativan "
    "Augmentin Avastin Bactrim Benadryl Biktarvy Botox Brilinta Bumex Cardizem Celebrex Celexa "
    "Cialis Cipro Claritin Colace Concerta Coreg Cosentyx Coumadin Cozaar Crestor Cymbalta "
    "Decadron Depakote Diflucan Dilantin Dilaudid Diovan Dupixent Effexor Eliquis Enbrel "
    "Entresto Farxiga Flagyl Flexeril Flomax Flonase Fosamax Gilenya Gleevec Glucophage Haldol "
    "Herceptin Humalog Humira Imitrex Imodium Invokana Januvia Jardiance Keflex Keppra Keytruda "
    "Klonopin Lamictal Lantus Lasix Levaquin Levemir Levophed Lexapro Lipitor Lopressor Lovenox "
    "Lyrica Macrobid Miralax Motrin Mounjaro Mucinex Namenda Narcan Neurontin Nexium Norco "
    "Norvasc Novolog Ocrevus Opdivo Oxycontin Ozempic Paxil Paxlovid Pepcid Percocet Plaquenil "
    "Plavix Pradaxa Precedex Prilosec Prolia Protonix Prozac Reglan Remeron Remicade Repatha "
    "Risperdal Ritalin Rituxan Rocephin Seroquel Sinemet Singulair Spiriva Stelara Suboxone "
    "Symbicort Synthroid Tamiflu Tecfidera Tegretol Topamax Toprol Toradol Trulicity Truvada "
    "Tylenol Valium Valtrex Ventolin Versed Viagra Vicodin Victoza Vyvanse Wegovy Wellbutrin "
    "Xanax Xarelto Zantac Zetia Zithromax Zocor Zofran Zoloft Zosyn Zyprexa Zyrtec Aspirin "
    "Insulin Morphine Warfarin Digoxin Fentanyl"
)
# The stems of nonproprietary names, and of organisms.
_STEMS = (
    "[iuo]mab|[ae]nib|tinib|pril|sartan|olol|statin|azole|mycin|cillin|formin|gliflozin|gliptin"
    "|glutide|parin|xaban|oxetine|azepam|dipine|floxacin|cycline|thiazide|semide|isone|olone|setron"
    "|[aio]vir|profen|platin|taxel|codone|caine|tidine|pentin|coccus|bacter|monas|bacterium"
)
_DRUG = re.compile(rf"(?i){_BRANDS.replace(' ', '|')}|[a-z]{{3,}}(?:{_STEMS})")

# Herbs, medicines and acupuncture points whose first character is a surname or starts a place name.
_CHINESE_TERMS = (
    "黄芪 黄连 黄芩 黄柏 黄精 黄酮 白术 白芍 白芷 白及 白果 白薇 白前 白蔹 白茅根 白鲜皮 "
    "白头翁 白扁豆 白豆蔻 陈皮 杜仲 牛膝 牛黄 牛蒡子 柴胡 苏叶 苏子 苏木 苏梗 金银花 金钱草 "
    "金樱子 石膏 石斛 石韦 石菖蒲 石决明 何首乌 夏枯草 马齿苋 马钱子 马勃 王不留行 徐长卿 刘寄奴 "
    "罗汉果 罗布麻 胡黄连 高良姜 姜黄 姜半夏 龙骨 龙胆 龙胆草 龙眼肉 朱砂 吴茱萸 路路通 蒲公英 "
    "蒲黄 葛根 甘草 甘遂 桂枝 麻黄 麻仁 连翘 桑叶 桑枝 桑椹 桑寄生 桑白皮 麦冬 麦芽 党参 "
    "苏合香 郁金 郁李仁 车前子 车前草 谷芽 田七 冬凌草 雷公藤 常山 秦艽 秦皮 沙参 沙棘 乌梅 "
    "乌药 鹿茸 红花 红景天 丁香 沉香 木香 藿香 当归 川芎 川贝 川贝母 浙贝母 贝母 山药 山楂 "
    "山茱萸 茯苓 泽泻 丹参 丹皮 人参 玄参 太子参 西洋参 半夏 厚朴 枳壳 枳实 香附 元胡 延胡索 "
    "防风 荆芥 羌活 独活 细辛 辛夷 苍术 天麻 天冬 钩藤 地黄 熟地 生地 大黄 知母 杏仁 桃仁 "
    "枸杞 百合 远志 合欢皮 阿胶 肉桂 附子 益母草 艾叶 薄荷 灵芝 足三里 三阴交 合谷 太冲 太溪 "
    "关元 曲池 风池 内关 百会 涌泉 阳陵泉 阴陵泉 中脘 承山 昆仑穴 阿司匹林 阿莫西林 阿奇霉素 "
    "奥美拉唑 布洛芬 华法林 地高辛 立普妥 波立维 拜糖平 泰诺 芬必得 安定片 吗啡 杜冷丁 利多卡因 "
    "地塞米松 达菲 格列卫 倍他乐克 络活喜 优甲乐 云南白药"
)
_CHINESE_TERM = re.compile(
    "(?!白术[前中后])(?:"  # a name's last character, and `after surgery`
    + "|".join(sorted(_CHINESE_TERMS.split(), key=len, reverse=True))
    + ")|(?:帕金森|阿尔茨海默|阿兹海默|克罗恩|霍奇金|桥本|库欣|川崎|马凡|唐|雷诺|白塞|梅尼埃|美尼尔"
    "|巴宾斯基|巴彬斯基|墨菲|布鲁津斯基|克尼格|格拉斯哥|格林-?巴利|吉兰-?巴雷|亨廷顿|霍夫曼|乔|革兰|巴|布|克)"
    "(?:氏|综合[征症]|病|症|征|评分|量表|昏迷|淋巴瘤|甲状腺炎|现象|染色|[阴阳]性)"
    r"|[\u3400-\u9fff]{2,4}氏(?:病|症|征|综合[征症]|肉瘤)"
    r"|[\u3400-\u9fff]{1,4}(?:洛韦|西林|霉素|他汀|洛尔|普利|沙坦|地平|沙星|拉唑|替尼|单抗|司琼|西泮|双胍)"
)
_SEARCH_RADIUS = 40  # characters on each side of a finding to search for a covering term


def is_drug(word: str) -> bool:
    return bool(_DRUG.fullmatch(word))


def is_medical_term(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is a drug name or lies within a known medical term."""
    pattern = _EPONYM_WITH_NOUN if text[start] < FIRST_HAN else _CHINESE_TERM
    terms = pattern.finditer(text, max(0, start - _SEARCH_RADIUS), end + _SEARCH_RADIUS)
    return is_drug(text[start:end]) or any(
        term.start() <= start and end <= term.end() for term in terms
    )
