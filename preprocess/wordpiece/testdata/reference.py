"""Records the ids that Hugging Face's tokenizers give for random lines in many scripts.

    reference.py                              the small tokenizers and samples beside this script
    reference.py FOLDER LINES TOKENIZER...    so many lines for each tokenizer.json, for QAT_TOKENIZERS=FOLDER go test
"""

import json
import random
import sys
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

PHRASES = [
    "The quick brown fox doesn't jump; it's $3.50 (or 4%) <b>a+b=c</b> ^_^ `x|y~`", "Ça va très bien, Ångström naïve Straße ẞ ǅ ﬁn",
    "İstanbul ılık Tiếng Việt e\u0301 a\u0323\u0307", "ΟΔΥΣΣΕΥΣ Ελληνικά; Привет, ёжик Йод", "你好，世界。日本語のテキスト ｶﾞ 한국어 𠀋 豈",
    "مَرْحَبًا بالعالم؟ שָׁלוֹם", "नमस्ते दुनिया। বাংলা தமிழ் สวัสดีครับ", "😀 👩\u200d👩\u200d👧 👍🏽 ❤\ufe0f 🇫🇷 🫠 “so”—so… ¿qué? a\u166db\u1885",
    "a\x00b c\x07d e\u200bf g\xadh \ufeffi \ufffd j\x85k l\xa0m n\u2028o p\x0bq r\x1cs \ue000 t\tu\r\nv",
    "[CLS] [SEP] a[MASK]b [mask] <s> <mask> [UNK] ##ing New York new  york newt " + "a" * 100 + " " + "a" * 101,
]  # fmt: skip
WORDS = " ".join(PHRASES).split(" ")
BLOCKS = [(0, 0x250), (0x250, 0x2000), (0x2000, 0x3400), (0x3400, 0xD800), (0xF900, 0x10000), (0x10000, 0x20000), (0x20000, 0x110000)]


def line(rng: random.Random) -> str:
    def word() -> str:
        if rng.random() < 0.75:
            text = rng.choice(WORDS)
            return rng.choice([text, text, text.upper(), text.title()])
        return "".join(chr(rng.randrange(*rng.choice(BLOCKS))) for _ in range(rng.randint(1, 3)))

    return "".join(word() + rng.choice([" ", " ", " ", ""]) for _ in range(rng.randrange(16)))


def record(tokenizer: Tokenizer, path: Path, lines: int) -> None:
    """Every fourth sample is a pair."""
    tokenizer.no_padding()
    tokenizer.save(str(path.with_suffix(".json")), pretty=False)
    rng = random.Random(path.name)
    samples = [[text] for text in PHRASES] + [[line(rng) for _ in range(1 + (i % 4 == 0))] for i in range(lines)]
    samples += [["a " * a, "b " * b] for a, b in [(10, 11), (11, 11), (12, 10), (12, 12)]]  # around a limit of 24 tokens
    with path.with_suffix(".jsonl").open("w", encoding="utf-8") as out:
        for texts in samples:
            encoded = tokenizer.encode(*texts)
            print(json.dumps({"texts": texts, "ids": encoded.ids, "types": encoded.type_ids}, separators=(",", ":")), file=out)


def small(normalizer: normalizers.Normalizer, processor: processors.PostProcessor, length: int) -> Tokenizer:
    """Has most characters of the phrases, so that a wrong one changes an id."""
    letters = sorted(set(normalizer.normalize_str("".join(WORDS))) - set(" z"))
    pieces = ["the", "qui", "quick", "##ck", "##own", "aaaaaaaaaa"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *("##" + c for c in letters), *pieces]
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.post_processor = normalizer, pre_tokenizers.BertPreTokenizer(), processor
    tokenizer.add_special_tokens(["[CLS]", "[SEP]", "[MASK]", AddedToken("<mask>", lstrip=True, normalized=False)])
    tokenizer.add_tokens(["New", "New York"])
    tokenizer.enable_truncation(length)
    return tokenizer


def main() -> None:
    if sys.argv[1:]:
        Path(sys.argv[1]).mkdir(exist_ok=True)
        for i, path in enumerate(sys.argv[3:]):
            record(Tokenizer.from_file(path), Path(sys.argv[1]) / str(i), int(sys.argv[2]))
        return
    here, bert, cls, sep = Path(__file__).parent, normalizers.BertNormalizer, ("[CLS]", 2), ("[SEP]", 3)
    template = processors.TemplateProcessing("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [cls, sep])
    record(small(bert(), template, 160), here / "uncased", 16)
    record(small(bert(lowercase=False), processors.BertProcessing(sep, cls), 24), here / "cased", 24)
    record(small(bert(False, False, False, True), processors.RobertaProcessing(sep, cls), 61), here / "unclean", 12)


if __name__ == "__main__":
    main()
