"""The bundled callbacks that show what a third party can write."""

import re

import pytest
from harness import ROOT

NAMES = ["samples", "ema", "unfreeze", "spike_guard", "time_limit", "notify", "confusion_matrix"]
POSIX = {"fnmatch.h"}


@pytest.mark.parametrize("name", NAMES)
def test_it_includes_and_links_only_the_sdk_and_the_standard_library(name):
    folder = ROOT / "plugins/callbacks" / name
    sources = {path.name: path.read_text() for path in folder.glob("*.[ch]*")}
    includes = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', "\n".join(sources.values()), re.MULTILINE)
    assert any(header.startswith("trainhost/") for header in includes)
    for header in includes:
        is_standard = re.fullmatch("[a-z_]+", header) or header in POSIX
        assert is_standard or header in sources or (ROOT / "sdk/include" / header).is_file(), header
    recipe = rf"add_bundled_plugin\({name} SOURCES {name}\.cpp( LIBRARIES Threads::Threads)? SDK_ONLY\)\n"
    assert re.fullmatch(recipe, (folder / "CMakeLists.txt").read_text())
