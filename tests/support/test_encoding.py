import pytest

from reprogrid.support.encoding import decode

pytestmark = pytest.mark.unit

TEXTS = [
    "title: café\n",
    "é",
    "a: 1\n",
    "Größe: 5 µs ± 1, “quoted” – 20 €\n",
    "title: Señor Müller's naïve façade\nmodel: model.onnx\n",
    "# à\nscript: run.py\n",
    "þ: ÿ\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", TEXTS)
def test_a_short_file_reads_the_same_however_it_was_saved(text, newline, encoding):
    assert decode(text.replace("\n", newline).encode(encoding), "file") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["a: 1\n", "title: 推論が止まる\nscript: run.py\n", "title: Ошибка\nmodel: m.onnx\n"]
)
def test_unicode_needs_no_mark(text, encoding):
    assert decode(text.encode(encoding), "file") == text


def test_an_empty_file_is_empty_text():
    assert decode(b"", "file") == ""
