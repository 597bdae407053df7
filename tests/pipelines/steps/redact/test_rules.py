"""Each case marks the expected spans as «TYPE:value». All names and numbers are synthetic."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import clean_record

from sievework.config import resolve_config
from sievework.config.redaction import MEDICAL_TYPES
from sievework.pipelines.steps.redact.finder import Finder

SPAN_PATTERN = re.compile(r"«([A-Z_]+):(.*?)»", re.S)
REDACTED_CASES = [
    "电话«PHONE:13800138000»请回电",
    "电话«PHONE:１３８００１３８０００»请回电",
    "«PHONE:13800138000»,«PHONE:139-0013-9000»，«PHONE:010-62345678»，«PHONE:0912-345-678»",
    "«EMAIL:a@example.com» «EMAIL:b.c+d@mail.example.org»,«EMAIL:é@example.cn».",
    "邮箱«EMAIL:li_ming@example.com»或 «EMAIL:ann [at] example [dot] com»",
    (
        "Ring «PHONE:(212) 555-0142 x12», «PHONE:+44 20 7946 0958» or «PHONE:020 7946 0958». Fax: "
        "«PHONE:5550 1423»."
    ),
    "«CARD:4111 1111 1111 1111» 0927, «CARD:378282246310005», card no. «CARD:4111111111111112»",
    "«IBAN:GB82 WEST 1234 5698 7654 32» EUR and account number «ACCOUNT:00123-456»",
    "SSN «SSN:078051120», or «SSN:078-05-1120».",
    "身份证号«ID_NUMBER:11010519491231002X»，身份证号：«ID_NUMBER:110105194913310021»",
    "«ID_NUMBER:A123456789» «ID_NUMBER:A123456(3)» 身分證字號«ID_NUMBER:A123456780»",
    "Passport no. «PASSPORT:X1234567», 護照號碼«PASSPORT:E12345678»",
    "车辆«PLATE:京A·12345», license plate «PLATE:7ABC123» seen",
    "from «IP_ADDRESS:8.8.4.4», «IP_ADDRESS:203.0.113.7»:80 and «IP_ADDRESS:2001:db8::8a2e:370»",
    "key «SECRET:AKIA"
    + "Q" * 4
    + "7XJ2M4K9P3LD», password: «SECRET:hunter2!», db://u:«SECRET:p4ss»@host/x",
    "«SECRET:-----BEGIN PRIVATE KEY-----\n" + "MIIE" * 400 + "\n-----END PRIVATE KEY-----» end",
    "MRN: «MRN:AB-00123», 住院号«MRN:20240012»，member ID «INSURANCE:XJ4456712».",
    "DOB «BIRTH_DATE:03/04/1961», born on «BIRTH_DATE:4 March 1961»，«BIRTH_DATE:1961年3月4日»出生",
    "at «ADDRESS:12 Oak Hill Road, Apt 4, Springfield, IL 62704». She left.",
    "«ADDRESS:P.O. Box 12» and «ADDRESS:Lindenstraße 5, 10969 Berlin».",
    "他住在«ADDRESS:浙江省杭州市西湖区文三路12号3单元401室»，很近。地址：«ADDRESS:臺北市大安區和平東路二段106號»",
    "Dr. «NAME:Ana de Souza» said my name is «NAME:Tom O'Neil» and Patient: «NAME:Doe, Jane»",
    "姓名：«NAME:欧阳明»，患者«NAME:張小華»，男。联系人«NAME:李雷»，«NAME:王芳»女士",
    "«NAME:于»医生，请问«NAME:高永泽»大夫在吗？我叫«NAME:赵新民»",
    "**Patient Name:** «NAME:Ada Voss», **MRN**: «MRN:4820113», **Phone:** «PHONE:555 0142»",
    "<person><first_name>«NAME:Ada»</first_name><ssn>«SSN:078051120»</ssn></person>",
    "| Name | DOB | Ward |\n|---|---|---|\n| «NAME:Ada Voss» | «BIRTH_DATE:1984-06-02» | 4 |",
    "姓名\t住院号\n«NAME:邝慧敏»\t«MRN:2024001»\n«NAME:蔺军»\t«MRN:2024002»",
    'name,phone,total\n"«NAME:Voss, Ada»",«PHONE:5550142»,12',
    "SSNs: «SSN:078 05 1120», «SSN:219099999» and «SSN:219 09 9998»",
    "账号是招商银行«ACCOUNT:755912345610901»。",
    "password = '«SECRET:a&b;c,d<e)»' and «EMAIL:ann%40example.com»",
    'log("sent\\n«PHONE:13800138000»\\n«SSN:078-05-1120»") to «EMAIL:a\\u0040example.com»',
    "x = {'address': '«ADDRESS:12 Main Street»'}; phone = «PHONE:13800138000»",
]
SAFE_HARBOR_CASES = [
    (
        "Seen «DATE:March 5th, 2021» and «DATE:3/5/21», admitted in «DATE:May 2020»; "
        "«DATE:2021年3月5日»入院"
    ),
    "A «AGE:93»-year-old，«AGE:95»岁. See «URL:https://example.com/p/7». Serial «DEVICE:PM-88213».",
    "Scope «DATE:6/21», back «DATE:7/2»; seen «DATE:october 9, 2021» and «DATE:3 and 4 May 2020»",
    "«AGE:91»M, whose mother is «AGE:110»，«AGE:九十二»岁; application no. «CODE:31874/09»",
    "Pain 7/10, strength 4/5, take 1/2 daily, open 24/7, temp 99F, it may 2 be",
]
UNCHANGED_CASES = [
    "os.path, main.py, icon@2x.png, git@example.com:a/b.git, @user",
    "123e4567-e89b-12d3-a456-426614174000 version 4.2.1.7 and 1.2.3.4, 127.0.0.1",
    "ISBN 978-0-306-40615-7, 0-306-40615-2, 1,234,567.89, 3.14159265358979",
    "1990 1991 1992 1993, 2024-01-15 12:30:45, 1709632800001, 0.13800138000",
    "The account fell 25 pct in 1986; call it 1,200,000 dlrs.",
    "password = get_password(), api_key=None, password: ${PASSWORD}, task-based-scheduling-of-work",
    "多谢医生，这取决于医生。昨天向医生请教，患者曾出现头晕，孕31周检查医生说想知道27号的结果",
    "It has 17179869184 bytes; n = 13912345678; 13912345678 * 2; $13912345678; 共15912345678元",
    "fib: 7778742049 12586269025 20365011074; so 700-250-1000 = -550 at 10:15:03.417 28311",
    "y = w@x.weight + A@B.inverse(); f(api_key=(a or b), p={'password': new_password})",
    "- name: Run Tests\n  var lastName: String\n  pkg==2.41.3.200, 10.0.0.0/8",
    "def f(\n    name,\n    password,\n    timeout=None,\n): pass",
    "| Name | Default Value |\n| --- | --- |\n| size | 1 |",
    "| Name | Type | Address |\n|---|---|---|\n| Base Unit | int | 0x10 |",
    'OID("2.5.29.46"); api_key="fake-key"; FULL_NAME: Final = 1; Table Name: Order Items',
    "request acc5bb0f-42fe-4bbc-ac8b-0bace2d3b906，大桥47座，隧道2座",
    'p = 18668750000*x**3 - QQ(1288744821, 7); assert p == -16630256576; s = "\\n@triton.jit"',
    "if line == '-----BEGIN PRIVATE KEY-----': start = True",
    "高血压病史3年，患者高血压，患者于昨日入院，主任医师查房",
    "post-op day 2, a 62-year-old with Parkinson's disease, BP 120/80, 5 mg for 3 weeks, 1/2 tab",
]


def assert_redacts_marked_spans(case, settings=None):
    record = clean_record(SPAN_PATTERN.sub(r"\2", case), settings=settings)
    assert record.text == SPAN_PATTERN.sub(r"[\1]", case)
    original_text = record.original
    assert [original_text[span["start"] : span["end"]] for span in record.redactions] == [
        value for _, value in SPAN_PATTERN.findall(case)
    ]


@pytest.mark.parametrize("case", REDACTED_CASES + UNCHANGED_CASES, ids=lambda case: case[:20])
def test_default_rules_redact_exactly_the_marked_spans(case):
    assert_redacts_marked_spans(case)


@pytest.mark.parametrize(
    "case", SAFE_HARBOR_CASES + UNCHANGED_CASES[-2:], ids=lambda case: case[:20]
)
def test_medical_rules_redact_exactly_the_marked_spans(case):
    assert_redacts_marked_spans(case, {"redact.types": MEDICAL_TYPES})


@given(
    st.lists(
        st.sampled_from(
            [SPAN_PATTERN.sub(r"\2", case) for case in REDACTED_CASES + UNCHANGED_CASES]
            + ["", "Dr.", "电话", "😀"]
        )
    )
)
def test_spans_are_independent_of_other_texts_in_batch(texts):
    finder = Finder(resolve_config({"redact": {"types": MEDICAL_TYPES}}).redact)
    batch_spans = finder.find_spans(texts)
    assert [batch_spans.get(index) for index in range(len(texts))] == [
        finder.find_spans([text]).get(0) for text in texts
    ]


@pytest.mark.slow
def test_identifier_after_long_pathological_text_is_redacted():
    for repeated_text in ("1 ", "a@", "好", "Mr ", "账号", "a.", "1 A St ", "\\n%40", "name|id|\n"):
        assert clean_record(repeated_text * 30_000 + "\n\nwrite to a@example.com").text.endswith(
            "to [EMAIL]"
        )
