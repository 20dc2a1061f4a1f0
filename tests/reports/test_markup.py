"""A real Markdown parser must find the text, and nothing but the text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from reprogrid.reports.markup import markdown_block, markdown_text

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|~&$#!-+=:.1a \n", "```", "<b>", "&amp;", "[x](y)", "    ", "1. ", "---"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(TEXTS)
def test_inline_text_stays_text_in_a_paragraph_and_in_a_table(text):
    for document, blocks in [("{}", 3), ("| head |\n|---|\n| {} |", 16)]:
        tokens = PARSER.parse(document.format(markdown_text(text)))
        inline = [token for token in tokens if token.type == "inline"][-1]
        assert len(tokens) == blocks
        assert [(part.type, part.content) for part in inline.children] == [("text", " ".join(text.split()))]


@settings(deadline=None, derandomize=True, max_examples=300)
@given(TEXTS)
def test_text_cannot_close_its_block(text):
    fence, *after = PARSER.parse(markdown_block(text) + "\nafter")
    assert fence.content.replace(" ", "").strip("\n") == text.replace(" ", "").strip("\n")
    assert [token.content for token in after] == ["", "after", ""]


@pytest.mark.parametrize("active", ["https://example.org", "www.example.org", "@someone", "##[", "\x1b"])
def test_github_finds_no_link_mention_or_command(active):
    assert active not in markdown_text(f"see {active} here")


def test_a_block_holds_no_workflow_command():
    block = markdown_block("  ::error::x\ny ##[error]z")
    assert "##[" not in block
    assert not any(line.lstrip().startswith("::") for line in block.splitlines())


def test_ordinary_text_is_left_readable():
    text = "ort-pad-avgpool (report, input_size=3) 1.19.2: off by 0.5"
    assert markdown_text(text) == text
