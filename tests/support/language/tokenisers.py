"""A tokeniser for the tests' tiny decoders."""

import json

START, END, UNKNOWN = 1, 2, 0


def write_tokeniser(folder, *, offset=0, starts=True):
    """Each ASCII character's id is its code plus `offset`. It also marks a text's ends, and cuts it to four tokens."""
    vocabulary = {"<unk>": UNKNOWN, "<s>": START, "</s>": END} | {chr(code): code + offset for code in range(3, 128)}
    marks = {name: {"id": name, "ids": [vocabulary[name]], "tokens": [name]} for name in ("<s>", "</s>")}
    start, end = ({"SpecialToken": {"id": name, "type_id": 0}} for name in marks)
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    settings = {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [],
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, first, end] if starts else [first, end],
            "pair": [first, second],
            "special_tokens": marks,
        },
        "model": {"type": "BPE", "unk_token": "<unk>", "vocab": vocabulary, "merges": []},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(settings))


def ids_of(text):
    return [START, *text.encode()]
