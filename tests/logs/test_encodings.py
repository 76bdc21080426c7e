"""Label tables and configurations in the encodings that Excel and Notepad use in each country."""

import pytest

from dgcloud.errors import UsageError
from dgcloud.text import decode

# ruff: noqa: RUF001

WESTERN = {
    "French": ["été", "cœur", "à côté", "créée", "l’Éléphant", "«\xa0café\xa0»", "Où\xa0?", "né…", "5\xa0€", "Nestlé®"],
    "German": ["Größe", "Füße", "„Fuß“", "Öl", "»Maß«", "Preis: 5 €", "20 °C", "m²", "5 µs", "‚Öl‘", "‚Bär‘", "§ 3"],
    "Spanish": ["ñandú", "¿Qué?", "¡Él!", "“CAFÉ”", "pingüino", "1.º", "añadió", "sí—no"],
    "Portuguese": ["maçã", "ações", "é", "açúcar", "“avó”", "IRMÃO", "2.ª", "“maçã”"],
    "Swedish": ["ö", "å", "”på”", "sjö", "ÅÄÖ", "kött – 5 €"],
    "Danish and Norwegian": ["æøå", "blåbær", "ø", "«Ærø»", "ÅÅÅÅ-MM-DD"],
    "Finnish": ["määrä", "pää", "yö", "jäätelö", "šakki"],
    "Icelandic": ["þýðing", "óþægilegt", "Þú", "„það“", "á"],
}
OTHER = {
    "shift-jis": ["ねこ", "うち", "カメラ", "犬", "自動車", "画像分類", "こんにちは", "ﾃｽﾄ"],
    "gbk": ["狗", "汽车", "飞机", "图像分类", "你好，世界", "模型"],
    "cp1251": ["кот", "собака", "Привет, мир", "модель", "їжак"],
    "euc-kr": ["고양이", "자동차"],
    "big5": ["影像分類"],
    "cp1253": ["γάτα"],
}
FILES = {
    "labels": "file;label\r\n001.jpg;cat\r\n002.jpg;{}\r\n",
    "name": '[[models]]\nfile = "net.onnx"\nname = "v2_{}"\n',
    "prompt": '[[models]]\nfile = "chat.gguf"\ngenerate.prompt = "{}"\n',
}


@pytest.mark.parametrize("language", WESTERN)
def test_western_text_in_windows_1252_is_read(language):
    for words in (*WESTERN[language], " ".join(WESTERN[language])):
        for file in FILES.values():
            text = file.format(words)
            assert decode(text.encode("cp1252"), "file") == text


@pytest.mark.parametrize("encoding", OTHER)
def test_one_word_in_another_encoding_is_refused(encoding):
    for word in OTHER[encoding]:
        for name, file in FILES.items():
            with pytest.raises(UsageError, match=rf"(?s){name} as text. It is not UTF-8.*Shift-JIS.*in UTF-8"):
                decode(file.format(word).encode(encoding), name)


@pytest.mark.parametrize("word", ["café", "à", "Öl", "Åse", "a–b", "l’eau", "5 €", "5\xa0m", "猫", "кот", "łoś"])
def test_one_byte_of_windows_1252_does_not_garble_the_utf_8_around_it(word):
    with pytest.raises(UsageError, match="mixes UTF-8"):
        decode(f'name = "{word}"\n'.encode() + "# été\n".encode("cp1252"), "dgcloud.toml")
