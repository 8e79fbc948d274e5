import codecs
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.charset import BinaryData, decode, detect_file

WORDS = {
    "cp1251": ["Москва", "да", "Иван", "чай", "ИТОГО", "Київ", "100 руб.", "ООО «Ромашка»", "№ 5"],
    "cp1252": ["café", "€5", "5 €", "Müller", "São João", "à Paris", "£3", "it’s", "20°C", "Größe"],
    "gbk": ["北京", "张三", "苹果", "中文", "你好，世界", "男", "销售额", "A型", "合计"],
}
SAMPLES = [(word, encoding) for encoding, words in WORDS.items() for word in words]


def detect(data):
    return detect_file(io.BytesIO(data))


@pytest.mark.parametrize(("word", "encoding"), SAMPLES)
def test_one_word_is_read_rightly_or_has_rival_readings(word, encoding):
    text = f"name,count\r\n{word},3\r\n"
    found = detect(text.encode(encoding))
    assert found.name == encoding or encoding in found.rivals
    for unicode in ("utf-8", "utf-16-le", "utf-16-be"):
        assert decode(text.encode(unicode)) == (text, unicode, b"")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_is_set_apart(encoding):
    bom = "\ufeff".encode(encoding)
    assert decode(bom + "Привет 😀".encode(encoding)) == ("Привет 😀", encoding, bom)


@pytest.mark.parametrize(("word", "encoding"), [("Москва", "cp1251"), ("café", "cp1252")])
def test_a_late_first_accent_is_found(word, encoding):
    data = b"plain,1\n" * 100_000 + word.encode(encoding) + b"\n"
    assert detect(data).name == encoding


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "José Málaga Peña Muñoz García Madrid"),
        ("cp1252", "£30 owner’s Leeds Smith Brown €5"),
        ("cp1252", "Søren Århus Bjørn Tromsø Næstved Oslo"),
        ("cp1250", "Dvořák Plzeň Šťastný Ústí Novák Černý"),
        ("cp932", "佐藤 山田 東京 大阪 鈴木"),
        ("gb18030", "北京 上海 张三 李四 广州 𠮷"),
    ],
)
def test_a_sheet_of_names_and_figures_is_read_rightly(encoding, words):
    pick = random.Random(1).choice
    text = "".join(f"{row},{pick(words.split())},{row * 1.37:.2f}\n" for row in range(40))
    assert decode(text.encode(encoding)) == (text, encoding, b"")


def test_valid_utf8_is_utf8_even_if_another_encoding_could_have_made_it():
    assert detect("小时".encode("gbk")).name == detect("пʼе".encode()).name == "utf-8"


def test_a_last_letter_that_could_start_utf8_is_not_dropped():
    assert decode(b"caf\xe9").text == "café"
    assert decode(b"plain\n" * 20_000 + b"caf\xe9").text.endswith("café")


def test_a_sample_may_stop_inside_a_character():
    assert detect(("北京" * 20_000).encode()[: 1 << 16]).name == "utf-8"


def test_utf8_with_one_damaged_byte_stays_utf8():
    assert decode("Привет, мир ".encode() + b"\xff!").text == "Привет, мир \ufffd!"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x1b[31mred\x1b[0m\n",
        b"a\x01b\x01c\n",
        b"end\x1a",
        b"name,city\nAnna\0,Paris\nBob,Rome\n",
    ],
)
def test_control_characters_of_text_files_are_text(data):
    assert decode(data).text == data.decode()


@pytest.mark.parametrize(
    "data",
    [
        b"\x89PNG\r\n\x1a\n",
        bytes(100),
        bytes(range(256)),
        b"\x01\x00\x02\x00\x03\x00",
        *(random.Random(size).randbytes(size) for size in (64, 500, 5000)),
    ],
    ids=len,
)
def test_binary_is_reported(data):
    with pytest.raises(BinaryData):
        decode(data)


@given(st.text(st.characters(categories=["L", "N", "P", "Zs"])))
def test_utf8_comes_back_as_it_was(text):
    assert decode(text.encode()).text == text


@given(st.binary())
def test_any_bytes_are_text_or_binary(data):
    try:
        decoded = decode(data)
    except BinaryData:
        return
    assert codecs.lookup(decoded.encoding) and data.startswith(decoded.bom)
