"""Strings, hashes, Unicode, printing and summaries."""

import numpy as np
from harness import (
    ALL,
    COMPLEXES,
    FLOATS,
    HALVES,
    INDICES,
    INTEGERS,
    REALS,
    SPECIALS,
    array,
    case,
    f32,
    f64,
    graph,
    i32,
    i64,
    iota,
    nan,
    rand,
    string,
    strings,
)

WORDS = strings([["", " a b  c ", "Hello, World"], ["\tné 世界😀\n", "x" * 40, b"a\0\xffb"]])
NO_WORDS = strings([]).reshape(0, 2)
EVERY_LENGTH = strings([bytes(range(100, 100 + n)) for n in range(140)])

# Numbers as text.
for t in ALL:
    case("AsString", rand((2, 3), t))
    case("AsString", rand((2,), t), width=12, fill="0")
for t in FLOATS + HALVES + COMPLEXES:
    case("AsString", array([*SPECIALS, 12345.678, 1e-5], t), scientific=True, precision=3)
    case("AsString", array([*SPECIALS, 12345.678, 1e-5], t), shortest=True)
for t in INTEGERS:
    case("AsString", array([np.iinfo(t).min, np.iinfo(t).max], t))
for fill in ("", " ", "+", "-", "#", "x", "00"):
    case("AsString", f64([-1.5, 1e300]), width=9, fill=fill, precision=0)
    case("AsString", i32([-15, 2]), width=9, fill=fill)
case("AsString", i32(1), precision=2)
case("AsString", i32(1), shortest=True)
case("AsString", f32(1), shortest=True, scientific=True)
case("AsString", strings(["abcdef"]), width=5, precision=2)
case("AsString", rand((0, 2)))

for t in FLOATS:
    texts = ["1e5", " 1 ", "+1", "-0", "1.", ".5", "0x1p3", "-0x1A", "0.1" + "1" * 60, "\t7\n"]
    case("StringToNumber", strings(texts), out_type=t, rtol=0, atol=0)
    case("StringToNumber", ["inf", "-Infinity", "NaN", "1e999", "-1e999", "1e-999"], out_type=t)
for t in ("float32", "int32", "int64", "uint32", "uint64"):
    for text in ("", "1f", "+-1", "+ 1", "1\0", "1.5", "-1", "+007 ", "2147483648", "9" * 19):
        case("StringToNumber", text, out_type=t)

COLUMNS = [f32([1.5]), i32([2]), strings(["none"]), f64(4), i64([5])]
case("DecodeCSV", [["1,2,a,3,4", ",,,,"], ['"1", 2 ,"a,""b""\n",,', '1,2,"",3,"4"']], COLUMNS)
case("DecodeCSV", ['NA;2;"a;NA;1'], COLUMNS, field_delim=";", use_quote_delim=False, na_value="NA")
case("DecodeCSV", ["a,1,b,2,c", '"x,y",,,'], [i32([7]), f32([8])], select_cols=[1, 3])
case("DecodeCSV", strings([]), [i32([])])
for record in (
    "1,a",
    "1",
    "1,a,b",
    ",a",
    "1,",
    "x,a",
    '1,a"b',
    '1,"a',
    '1,"a"b',
    "1,a\n",
    "\n1,a",
    "",
):
    case("DecodeCSV", record, [i32([]), strings([""])])
case("DecodeCSV", "1", [i32([1, 2])])
case("DecodeCSV", "1", [i32([1])], field_delim=",,")
case("DecodeCSV", "1,2", [i32([1]), i32([1])], select_cols=[1, 0])

# Hashes.
for buckets in (1, 5000, 2**32 + 1, 2**63 - 1):
    case("StringToHashBucket", EVERY_LENGTH, num_buckets=buckets)
    case("StringToHashBucketFast", EVERY_LENGTH, num_buckets=buckets)
    case("StringToHashBucketStrong", EVERY_LENGTH, num_buckets=buckets, key=[-98765, 2**62])
case("StringToHashBucketFast", rand((20, 500), string), num_buckets=977)
case("StringToHashBucketFast", NO_WORDS, num_buckets=3)
case("StringToHashBucketStrong", WORDS, num_buckets=3, key=[1])
for t in ALL:
    case("Fingerprint", rand((3, 2, 5), t), "farmhash64")
for shape in ((3,), (3, 1), (0, 2), ()):
    case("Fingerprint", rand(shape, string), "farmhash64")
case("Fingerprint", rand((2, 0)), "farmhash64")
case("Fingerprint", rand((2,)), "md5")

# Joining.
case("StringJoin", [WORDS, strings("-"), WORDS], separator=", ")
case("StringJoin", [strings("a"), strings("b")])
case("StringJoin", [NO_WORDS, strings("b")])
case("StringJoin", [WORDS, WORDS[0]])
for axes in (0, -1, [], [0, 1], [1, 0], [2, 0, 1], [-1, 0], [1, 1], [3]):
    case("ReduceJoin", iota((2, 3, 2), string), i32(axes), separator="|")
case("ReduceJoin", iota((2, 1, 2, 1, 2, 3), string), [4, 0], keep_dims=True)
case("ReduceJoin", NO_WORDS, 0, separator="|")
case("ReduceJoin", NO_WORDS, 1)
for t in INDICES:
    case("UnsortedSegmentJoin", WORDS, array([2, 2], t), array(4, t), separator=":")
case("UnsortedSegmentJoin", WORDS, [[1, 0, 1], [0, 0, 1]], 2, separator="::")
case("UnsortedSegmentJoin", WORDS, [0, 2], 2)
case("UnsortedSegmentJoin", WORDS, [0, -1], 2)
case("UnsortedSegmentJoin", WORDS, [0, 1], -1)
case("UnsortedSegmentJoin", WORDS, [0, 1, 1], 2)

# Splitting.
LINES = strings([*WORDS.flat, ",a,,b,", "<><>a<>b", "   ", "a  "])
for delimiter in ("", " ", ", ", b"\xff"):
    case("StringSplit", LINES, delimiter)
    case("StringSplit", LINES, delimiter, skip_empty=False)
for separator in ("", " ", ",", "<>"):
    for limit in (-1, 0, 1, 2):
        case("StringSplitV2", LINES, separator, maxsplit=limit)
for op in ("StringSplit", "StringSplitV2"):
    case(op, strings([]), " ")
    case(op, WORDS, " ")
    case(op, LINES, [" "])


def ngrams(data, splits, widths, pad_width=0, preserve=False):
    pads = {"separator": "|", "left_pad": "<s>", "right_pad": "</s>", "pad_width": pad_width}
    case(
        "StringNGrams", data, splits, ngram_widths=widths, preserve_short_sequences=preserve, **pads
    )


for widths in ([1], [2], [3, 1], [7]):
    for pad_width in (0, 1, -1):
        ngrams(rand((7,), string), i64([0, 4, 4, 5, 7]), widths, pad_width, preserve=pad_width == 1)
ngrams(LINES, i32([0, 1, 10]), [3], preserve=True)
ngrams(LINES, i32([0, 1, 10]), [], 2, preserve=True)
ngrams(LINES, i32([0, 1, 10]), [], -1, preserve=True)
ngrams(strings([]), i64([0, 0]), [2], -1)
ngrams(LINES, i64([0, 10]), [0])
for splits in ([1, 10], [0, 9], [0, 11], [0, 5, 4, 10]):
    ngrams(LINES, i64(splits), [2])

for op in ("Equal", "NotEqual"):
    case(op, WORDS, "")
    case(op, [[["x" * 40]]], WORDS)

# Editing.
for words in (WORDS, NO_WORDS, strings(" Scalar ")):
    case("StringStrip", words)
    case("StringLength", words)
    case("StringLength", words, unit="UTF8_CHAR")
    for encoding in ("", "utf-8"):
        case("StringLower", words, encoding=encoding)
        case("StringUpper", words, encoding=encoding)
EVERY_CHARACTER = " ".join(chr(c) for c in range(1, 0x20000) if not 0xD800 <= c < 0xE000)
for op in ("StringLower", "StringUpper"):
    case(op, EVERY_CHARACTER, encoding="utf-8")
    case(op, ["ΟΔΟΣ ΣΑΣ Σ", "ΑΣ'Α Α.Σ. ΑΣ́", "Straße İ ǅ ﬃ", b"A\xf0\x9fb\xff"], encoding="utf-8")
    case(op, "a", encoding="latin-1")
for unit in ("BYTE", "UTF8_CHAR"):
    for position in (0, 2, 5, 6, -1, -5, -6, 12, -12):
        for length in (0, 2, 99, -1):
            case("Substr", "né世😀z", position, length, unit=unit)
    case("Substr", [["hello"], ["wörld"]], i64([0, 1, -2]), i64([1, 2, 3]), unit=unit)
    case("Substr", ["hello", "wörld"], [[0], [3]], [[2], [1]], unit=unit)
case("Substr", ["a", "b"], [0, 0, 0], [1, 1, 1])
case("Substr", ["a", "b"], [0, 0], 1)

# Regular expressions.
for pattern in (".*", r"\s*[a-c ]+", r"(?i)hello.*", r"(?s).*\p{Han}+.*", "", "("):
    case("RegexFullMatch", WORDS, pattern)
    case("StaticRegexFullMatch", WORDS, pattern=pattern)
for pattern, rewrite in (
    (r"\s+", "_"),
    (r"(\w)(\w)", r"\2\1\0"),
    ("", "-"),
    ("a", r"\3"),
    ("[", ""),
):
    for is_global in (True, False):
        case("RegexReplace", WORDS, pattern, rewrite, replace_global=is_global)
        case(
            "StaticRegexReplace", WORDS, pattern=pattern, rewrite=rewrite, replace_global=is_global
        )
CLASSES = (
    r"[!-/\]\n]",
    "[[:punct:]x]",
    "[a][b]",
    "[a]|x[x]",
    "[a-c]+",
    "[^a]",
    "[aé]",
    r"[\W]",
    "[]a]",
)
for pattern in CLASSES:
    for rewrite in ("", "<>", r"\0\0"):
        case("StaticRegexReplace", [*WORDS.flat, "ab]"], pattern=pattern, rewrite=rewrite)
case("RegexFullMatch", WORDS, ["a"])


@graph
def pattern_changes_between_runs(tf, run):
    pattern = tf.compat.v1.placeholder(tf.string, ())
    matches = tf.strings.regex_full_match(["aa", "b"], pattern)
    for text in ("a+", "(", "b"):
        run(matches, {pattern: text})


# Bytes.
case("EncodeBase64", EVERY_LENGTH)
case("EncodeBase64", WORDS, pad=True)
for text in (
    "",
    "YQ",
    "YQ==",
    "YWI",
    "YWI=",
    "YWJj",
    "-_-_YWJjZA",
    "Y",
    "YQ=",
    "+/+/",
    "Y===",
    "YW J",
):
    case("DecodeBase64", [text, "YWJj"])
RAW = strings([bytes(range(1, 33)), bytes(range(20, 52))])
for t in (
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "int8",
    "uint8",
    "int16",
    "uint16",
    *INDICES,
):
    for little_endian in (True, False):
        case("DecodeRaw", RAW, out_type=t, little_endian=little_endian)
        if t != "float16":
            case(
                "DecodePaddedRaw",
                [RAW[0], RAW[1][:8], b""],
                16,
                out_type=t,
                little_endian=little_endian,
            )
for t in COMPLEXES:
    case("DecodeRaw", RAW, out_type=t, little_endian=False)
case("DecodeRaw", b"\0\1\1", out_type="bool")
for raw in (NO_WORDS, ["", ""], ["abcd", "ab"], "abc"):
    case("DecodeRaw", raw, out_type="int16")
for length in (0, -4, 6, 8):
    case("DecodePaddedRaw", ["abcde"], length, out_type="int32")

# Unicode.
DAMAGED = strings(
    [
        b"",
        b"a\x01\xffb",
        b"\xed\xa0\x80",
        b"\xf0\x9f\x98a",
        b"\xc0\x80\xe0\x80\x80",
        b"\xf4\x90\x80",
    ]
)
for errors in ("strict", "replace", "ignore"):
    for controls in (False, True):
        policy = {"errors": errors, "replace_control_characters": controls, "replacement_char": 63}
        for texts in (DAMAGED, strings([["né\x01"], ["世😀"]])):
            case("UnicodeDecodeWithOffsets", texts, input_encoding="UTF-8", **policy)
            case(
                "UnicodeTranscode", texts, input_encoding="utf8", output_encoding="UTF-8", **policy
            )
    for encoding in ("UTF-8", "UTF-16-BE", "UTF-32-BE"):
        codes = [97, 0x4E16, 0x1F600, -1, 0x110000, 0xD800, 0xFFFE, 0xFDD0]
        case("UnicodeEncode", codes, i64([0, 3, 3, 8]), errors=errors, output_encoding=encoding)
        case("UnicodeEncode", codes[:3], i32([0, 3]), errors=errors, output_encoding=encoding)
for encoding, text in {
    "UTF-16": "né😀",
    "UTF-16-LE": "né😀",
    "UTF-16-BE": "né😀",
    "UTF-32": "né😀",
    "UTF-32-BE": "né😀",
    "latin1": "né",
    "ASCII": "ne",
    "shift_jis": "aこんにちは",
    "GB18030": "a世界😀",
    "windows-1252": "€né",
    "KOI8-R": "мир",
    "ISO-2022-JP": "aこんb",
}.items():
    case("UnicodeDecodeWithOffsets", [text.encode(encoding), b""], input_encoding=encoding)
    case(
        "UnicodeTranscode",
        text.encode(encoding),
        input_encoding=encoding,
        output_encoding="UTF-16-BE",
    )
for encoding in ("UTF-16", "UTF-32", "US-ASCII", "unknown", ""):
    case(
        "UnicodeDecode",
        [b"\xd8\0\0a\xdc\0b", b"\xd8\0\xdc"],
        input_encoding=encoding,
        Tsplits="int32",
    )
case("UnicodeDecode", [b"a\x82\xa0\x82"], input_encoding="shift_jis")
case("UnicodeDecode", NO_WORDS, input_encoding="UTF-8")
case("UnicodeDecode", "a", input_encoding="UTF-8", replacement_char=0x110000)
for splits in ([1, 2], [0, 3], [0, 2, 1, 2], [0, 1]):
    case("UnicodeEncode", [97, 98], i64(splits), output_encoding="UTF-8")
case("UnicodeScript", np.arange(-2, 0x110002, dtype=np.int32))

# Printing.
for t in ALL:
    if t not in COMPLEXES:
        case("StringFormat", [rand((3,), t), rand((), t)], template="a %s b %s")
for shape in ((0,), (2, 0), (7,), (4, 5), (5, 5, 5), (1, 2, 1, 2)):
    for summarize in (-1, 0, 1, 2):
        case("StringFormat", [iota(shape, "int32")], summarize=summarize)
case(
    "StringFormat",
    [f32([*SPECIALS, 1e-7, 123456789]), f64([0.1, 1 / 3])],
    template="%s%s",
    summarize=-1,
)
case("StringFormat", [WORDS, strings('a"\n')], template="{} and {}", placeholder="{}")
case("StringFormat", [array([1 + 2j], "complex64")])
case("StringFormat", [], template="plain")
case("StringFormat", [f32(1)], template="%s %s")
case("Assert", True, [f32([1, 2])])
case("Assert", False, [strings("message"), iota((2, 3)), NO_WORDS], summarize=4)
case("Assert", [True], [f32(1)])
case("Print", rand((2, 3)), [WORDS], first_n=0)
case("PrintV2", "", end="")
case("PrintV2", "", end="", output_stream="nowhere")
case("PrintV2", ["a", "b"])

# Summaries.
for t in REALS:
    case("ScalarSummary", ["a", "b"], rand((2,), t))
    case("HistogramSummary", "tag", rand((5, 6), t))
case("ScalarSummary", "zero", 0.0)
case("ScalarSummary", "a", [1.0, 2.0])
for values in ([], [0, -1e30, 1e30, 1e-20], [nan], [np.inf]):
    case("HistogramSummary", "tag", f32(values))
case("HistogramSummary", ["a", "b"], f32([1]))
for tensor in (rand((2, 3)), WORDS, i64(3)):
    case("TensorSummaryV2", "tag", tensor, b"\x12\x04name")
    case("TensorSummary", tensor)
case("MergeSummary", [strings("not a summary")])


@graph
def merged_summaries(tf, run):
    summary = tf.compat.v1.summary
    loss = summary.scalar("loss", run.feed(f32(0.25)))
    run(summary.merge([loss, summary.histogram("weights", run.feed(f32([1, 2, 2])))]))
    run(summary.merge([loss, loss]))
