import re
from pathlib import Path

from django_quartz.schedules import Cron


def test_the_manuals_cron_examples_are_described_as_it_says():
    manual = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| `([^`]+)` \| ((?:At|Every) \d.+) \|$", manual, re.MULTILINE)
    assert len(examples) > 5
    for expression, words in examples:
        assert Cron(expression, tz="UTC").describe() == f"{words} (UTC)"
