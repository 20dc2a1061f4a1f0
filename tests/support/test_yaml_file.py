from pathlib import Path

import pytest

from reprogrid.support import yaml_file
from reprogrid.support.errors import BadInput


@pytest.mark.unit
@pytest.mark.parametrize(
    ("text", "cause"),
    [("```yaml\ntitle: x\n```\n", "Markdown fence"), ("title:\xa0x\nscript: run.py\n", "non-breaking")],
)
def test_what_pasting_did_to_a_file_is_named(text, cause):
    with pytest.raises(BadInput, match=cause):
        yaml_file.parse(text, Path("scenario.yaml"), dict[str, str])
