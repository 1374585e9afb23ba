"""The SDK installed alone, and the example plugins built against it."""

import os
import re
import shutil
import statistics

import pytest
from harness import ROOT, TINY_MLP
from toolchain import CC, CXX, RUST, WARNINGS, attempt, build_and_test, call

EXAMPLES = ROOT / "examples/plugins"


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    """Installed with no C++ compiler, and then moved."""
    folder = tmp_path_factory.mktemp("sdk")
    call("cmake", "-S", ROOT, "-B", folder / "build", "-DTRAINHOST_SDK_ONLY=ON", CXX="false")
    call("cmake", "--install", folder / "build", "--prefix", folder / "first")
    shutil.rmtree(folder / "build")
    return (folder / "first").rename(folder / "moved")


def test_the_sdk_is_text_that_names_no_place(sdk):
    files = [path for path in sdk.rglob("*") if path.is_file()]
    assert {path.relative_to(sdk).parts[0] for path in files} == {"include", "lib"}
    for path in files:
        assert str(ROOT) not in path.read_text()
        assert str(sdk.parent) not in path.read_text()


def test_c_example_builds_with_the_line_in_its_comment(sdk, trainhost):
    source = shutil.copy(EXAMPLES / "c_callback/stop_at_loss.c", trainhost.folder)
    with open(source) as file:
        flags = re.search(r"\*   cc (.*)", file.read())[1]
    line = f"{CC} -std=c11 -pedantic {' '.join(WARNINGS)} {flags}"
    call("sh", "-c", line, cwd=trainhost.folder, PKG_CONFIG_PATH=sdk / "lib/pkgconfig")
    trainhost.command("check-plugin", "libstop_at_loss.so")

    plugins = {"stop_at_loss": {"target": 1.5}}
    result = trainhost.run(TINY_MLP, "--plugin", "./libstop_at_loss.so", logging_steps=1, plugins=plugins)
    *before, last = result.logged("loss")
    assert min(before) >= 1.5 > last
    assert "below 1.5" in result.text


def test_cpp_example_resumes_as_if_unbroken(sdk, trainhost):
    build = trainhost.folder / "build"
    build_and_test(EXAMPLES / "cpp_state", build, f"-DCMAKE_PREFIX_PATH={sdk}")
    trainhost.command("check-plugin", build / "libmedian_loss.so")

    run = TINY_MLP | {"max_steps": 8, "logging_steps": 1, "save_steps": 4}
    flags = ["--plugin", build / "libmedian_loss.so", "--set", "median_loss.window=5"]
    whole = trainhost.run(run, *flags)
    losses = whole.logged("loss")
    expected = [statistics.median(losses[max(0, step - 5) : step]) for step in range(1, 9)]
    assert whole.logged("median_loss") == pytest.approx(expected, abs=1e-4)
    resumed = trainhost.run(run, *flags, out="resumed", resume_from_checkpoint=str(whole.out / "checkpoint-4"))
    assert resumed.logged("median_loss") == whole.logged("median_loss")


def build_rust(folder, edit=str):
    crate = shutil.copytree(EXAMPLES / "rust_callback", folder / "crate", ignore=shutil.ignore_patterns("target"))
    (crate / "src/lib.rs").write_text(edit((crate / "src/lib.rs").read_text()))
    flags = f"-D warnings -C linker={CC}"
    call(
        RUST / "cargo", "build", "--offline", cwd=crate, before_path=RUST, RUSTFLAGS=flags, CARGO_HOME=folder / "cargo"
    )
    return crate / "target/debug/libloss_gap.so"


def test_rust_example(trainhost):
    library = build_rust(trainhost.folder)
    trainhost.command("check-plugin", library)
    result = trainhost.run(TINY_MLP, "--plugin", library, max_steps=4, logging_steps=2, eval_strategy="steps")
    gaps = [a - b for a, b in zip(result.logged("eval_loss"), result.logged("loss"), strict=True)]
    assert len(gaps) == 2
    assert result.logged("loss_gap") == pytest.approx(gaps, abs=1e-4)


def test_a_panic_in_rust_is_an_ordinary_failure(trainhost):
    line = "let mut loss = 0.0;"
    library = build_rust(trainhost.folder, lambda text: text.replace(line, line + 'assert!(eval_loss < 0.0, "oh no");'))
    result = trainhost.run(TINY_MLP, "--plugin", library, max_steps=1, eval_strategy="steps", eval_steps=1, code=1)
    assert "it panicked: oh no" in result.text


def test_fetch_content_brings_only_the_sdk(tmp_path):
    repository = tmp_path / "trainhost"
    shutil.copytree(ROOT / "sdk", repository / "sdk")
    shutil.copy(ROOT / "CMakeLists.txt", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "The SDK"]):
        call(*git, *step, GIT_CONFIG_GLOBAL=os.devnull)

    project = shutil.copytree(ROOT / "tools/new_plugin/templates/c", tmp_path / "project")
    fetch = re.search(r"include\(FetchContent\).*?(?=trainhost_add)", (ROOT / "docs/install.md").read_text(), re.DOTALL)
    lists = project / "CMakeLists.txt"
    lists.write_text(re.sub(r"find_package\(.*", fetch[0].replace("<URL>", repository.as_uri()), lists.read_text()))
    build_and_test(project, tmp_path / "build", CXX="false")
    call("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "installed")
    assert not (tmp_path / "installed").exists()


PLAIN_CPP = """#include <trainhost/plugin.hpp>
struct Callback {
  trainhost::Host host;
  ACCESS: void HANDLER(trainhost::Event&) { host.add_metric(NAME, 1); }
};
TRAINHOST_PLUGIN(Callback, {.id = NAME})
"""


def compile_plain(sdk, name, handler, *flags, access="public"):
    macros = [f'-DNAME="{name}"', f"-DHANDLER={handler}", f"-DACCESS={access}"]
    return attempt(CXX, "-std=c++20", f"-I{sdk}/include", *macros, "-xc++", "-", *flags, stdin=PLAIN_CPP)


def test_two_plugins_may_give_their_classes_one_name(sdk, trainhost):
    """Without a version script, GCC's statics in templates are shared by the whole process."""
    (trainhost.folder / "plugins").mkdir()
    for name, handler in [("first", "on_step_end"), ("second", "on_epoch_end")]:
        built = compile_plain(sdk, name, handler, "-shared", "-fPIC", "-o", trainhost.folder / f"plugins/lib{name}.so")
        assert built.returncode == 0, built.stdout
    result = trainhost.run(TINY_MLP, max_steps=3)
    assert (result.logged("first"), result.logged("second")) == ([1, 1, 1], [1])


def test_pkg_config_has_the_flags_that_hide_all_but_the_entry(sdk, trainhost):
    flags = call("pkg-config", "--variable=plugin_ldflags", "trainhost", PKG_CONFIG_PATH=sdk / "lib/pkgconfig").split()
    built = compile_plain(sdk, "plain", "on_step_end", "-shared", "-fPIC", *flags, "-o", trainhost.folder / "plain.so")
    assert built.returncode == 0, built.stdout
    trainhost.command("check-plugin", "plain.so", "--only", "exports")


def test_a_private_handler_does_not_compile(sdk):
    built = compile_plain(sdk, "shy", "on_step_end", "-fsyntax-only", access="private")
    assert built.returncode != 0
    assert "must be public" in built.stdout


def test_the_guides_callback_passes_the_guides_test(sdk, tmp_path):
    guide = (ROOT / "docs/writing-plugins.md").read_text()
    plugin, test = (re.search(f"```{language}\n(.*?)```", guide, re.DOTALL)[1] for language in ("cpp", "c"))
    program = f"{plugin}#include <trainhost/testing.h>\nint main() {{\n{test}}}"
    call(CXX, "-std=c++20", *WARNINGS, f"-I{sdk}/include", "-xc++", "-", "-o", tmp_path / "test", stdin=program)
    call(tmp_path / "test", cwd=tmp_path)
