"""Checks a source tree against docs/architecture.md. `python tests/e2e/layout.py [ROOT]` prints what breaks it."""

import graphlib
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

SOURCES = (".c", ".h", ".cpp", ".hpp", ".inc")

# Each part of the product, and the parts that it may include.
PARTS = {
    "sdk": {"sdk"},
    "base": {"base", "sdk"},
    "lib": {"lib", "base", "sdk"},
    "host": {"host", "base", "sdk"},
    "plugins": {"plugins", "lib", "base", "sdk"},
    "tools": {"tools", "host", "lib", "base", "sdk"},
}
# A folder of the host may include those with a higher number.
HOST_LEVELS = {
    "main.cpp": 0,
    "app": 1,
    "extensions": 2,
    "loop": 3,
    "checkpoint": 4,
    "optim": 5,
    "data": 6,
    "model": 6,
    "ranks": 7,
    "plugins": 8,
    "config": 9,
}

# Beside the names of the bundled plugins. A space also matches "_", "-" or nothing, in any case.
NAMES = [
    *("gpt", "mistral", "qwen", "bert", "wte", "wpe", "lm head", "embed tokens", "generation config"),
    *("causal lm", "masked lm", "classification", "classifier", "regression"),
    *("perplexity", "accuracy", "bce", "mse", "cross entropy", "num labels"),
    *("vocab", "vocabulary", "tokenizer.json", "tokenizer config", "bpe", "sentencepiece", "chat template"),
    *("block size", "tsv", "npz", "json lines", "deepspeed", "fsdp"),
]
# Plugins whose names are also plain words, or name the checkpoint's own format. They count only where they name
# the plugin: as a whole string, after "data:", as libNAME, or before "reader" or "plugin".
PLAIN_WORDS = {"text", "tokens", "idx", "safetensors", "table", "images"}
# A file that the host writes itself, and the name of the string type in its listings.
ALLOWED = re.compile(r'predictions\.(jsonl|csv)|"text"')
# Loggers that send nothing to a tracking tool.
NO_TRACKERS = {"control", "notify", "progress", "telemetry", "trace", "watch"}
# Beside anything but a letter, or before a capital that begins a word in camelCase.
WORD_BOUNDARY = r"(?:(?<![A-Za-z])|(?![A-Za-z])|(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z]))"


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def includes(root):
    """Each pair of a source file and a file of this tree that it includes, as paths from the root."""
    for file in (path for part in PARTS for path in files_in(root / part) if path.suffix in SOURCES):
        for quote, name in re.findall(r'^\s*#\s*include\s*(["<])(.+?)[">]', file.read_text(), re.MULTILINE):
            folders = [file.parent] * (quote == '"') + [root, root / "sdk/include"]
            found = next((folder / name for folder in folders if (folder / name).is_file()), None)
            if found or quote == '"':
                yield file.relative_to(root), Path(os.path.relpath(found, root) if found else name)


def include_fault(file, header):
    """Why `file` must not include `header`, or None."""
    part, other = file.parts[0], header.parts[0]
    if other not in PARTS:
        return "name it from the root or from the file's own folder, within the product"
    if other not in PARTS[part]:
        return f"{part}/ must not include {other}/"
    if part == other == "plugins" and file.parts[:3] != header.parts[:3]:
        return "a plugin must not include another plugin"
    if part == other == "host" and file.parts[1] != header.parts[1]:
        # unknown_host_folders reports a folder that has no level.
        ours, theirs = (HOST_LEVELS.get(path.parts[1]) for path in (file, header))
        if None not in (ours, theirs) and ours >= theirs:
            return f"host/{header.parts[1]} is not below host/{file.parts[1]}"
    return None


def wrong_includes(root):
    pairs = ((file, header, include_fault(file, header)) for file, header in includes(root))
    return [f"{file} includes {header}: {fault}" for file, header, fault in pairs if fault]


def unknown_host_folders(root):
    used = {path.relative_to(root).parts[1] for path in files_in(root / "host") if path.suffix in SOURCES}
    return [f"host/{name} has no place in the order of includes" for name in sorted(used - set(HOST_LEVELS))]


def lib_cycles(root):
    """One cycle among lib's subjects, or else among its folders at any depth."""
    pairs = [(file, header) for file, header in includes(root) if file.parts[0] == header.parts[0] == "lib"]
    for folder_of in (lambda path: Path(*path.parts[:2]), lambda path: path.parent):
        users = defaultdict(set)
        for file, header in pairs:
            if folder_of(file) != folder_of(header):
                users[folder_of(header)].add(folder_of(file))
        try:
            graphlib.TopologicalSorter(users).prepare()
        except graphlib.CycleError as error:
            return ["a cycle: " + " includes ".join(map(str, error.args[1]))]
    return []


def plugin_names(root):
    """Of the bundled models, readers and trackers."""
    names = {path.name for kind in ("models", "data") for path in root.glob(f"plugins/{kind}/*/")}
    loggers = [path for path in root.glob("plugins/callbacks/*/*.c*") if "TRAINHOST_PLUGIN_LOGGER" in path.read_text()]
    return names | {path.parent.name for path in loggers} - NO_TRACKERS


def pattern_of(name):
    if name in PLAIN_WORDS:
        return rf'"{name}"|\b(?:data:|lib){name}\b|\b(?i:{name}[ _]?(?:reader|plugin))'
    word = "[-_ ]?".join(map(re.escape, re.split("[_ ]", name)))
    return rf"(?:{WORD_BOUNDARY}|(?<=lib))(?i:{word}s?){WORD_BOUNDARY}"


def names_in_host(root):
    """Code, comments and strings all count, in every file."""
    pattern = re.compile("|".join(map(pattern_of, sorted({*NAMES, *plugin_names(root)}))))
    return [
        f"{file.relative_to(root)}:{number} names {found[0]}: {line.strip()}"
        for file in files_in(root / "host")
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if (found := pattern.search(ALLOWED.sub("", line)))
    ]


CHECKS = [wrong_includes, unknown_host_folders, lib_cycles, names_in_host]


def violations(root):
    return [line for check in CHECKS for line in check(root)]


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if sys.argv[1:] else ".").resolve())) or None)
