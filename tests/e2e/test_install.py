"""`cmake --install` gives a tree that works wherever it is moved."""

import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, BUNDLED
from installed import train_example_offline, write_and_check_plugin
from toolchain import attempt, call


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def test_it_trains_the_example_through_a_link(prefix, tmp_path):
    (tmp_path / "link").symlink_to(prefix / "bin/trainhost")
    output = train_example_offline(tmp_path / "link", tmp_path / "work")
    assert str(BUILD) not in output


def test_it_has_every_plugin_and_needs_nothing_of_the_build_folder(prefix):
    installed = sorted((prefix / "lib/trainhost").iterdir())
    assert [path.name for path in installed] == sorted(path.name for path in BUNDLED.iterdir())
    libraries = call("ldd", prefix / "bin/trainhost", *(path for path in installed if path.suffix == ".so"))
    assert "not found" not in libraries
    assert f"{BUILD}/" not in libraries


def test_new_plugin_finds_the_sdk_beside_it(prefix, tmp_path):
    write_and_check_plugin(prefix, tmp_path)


@pytest.mark.parametrize(
    ("shell", "path"),
    [
        ("bash", "bash-completion/completions/trainhost"),
        ("zsh", "zsh/site-functions/_trainhost"),
        ("fish", "fish/vendor_completions.d/trainhost.fish"),
    ],
)
def test_completion_lies_where_the_shell_looks(prefix, shell, path):
    script = (prefix / "share" / path).read_text()
    assert "learning_rate" in script
    assert script == call(prefix / "bin/trainhost", "completion", shell)


def test_a_model_plugin_links_the_hosts_libtorch_and_no_other(prefix, tmp_path):
    (tmp_path / "model.cpp").write_text(
        "#include <trainhost/plugin.h>\n#include <c10/util/env.h>\n"
        'const trainhost_plugin* trainhost_plugin_entry(uint32_t, uint32_t) { c10::utils::has_env("A"); return {}; }'
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(model CXX)\n"
        "find_package(trainhost 1.0 REQUIRED)\ntrainhost_add_plugin(model TORCH model.cpp)\n"
    )
    call("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    call("cmake", "--build", "build", cwd=tmp_path)

    def c10_of(path):
        return Path(re.search(r"libc10\.so => (\S+)", call("ldd", path))[1]).resolve()

    assert c10_of(tmp_path / "build/libmodel.so") == c10_of(prefix / "bin/trainhost")

    sdk = shutil.copytree(prefix / "lib/cmake/trainhost", tmp_path / "older")
    record = sdk / "TrainhostHostTorch.cmake"
    record.write_text(re.sub(r"version [\d.]+", "version 2.11.0", record.read_text()))
    refusal = attempt("cmake", "-B", "build", f"-Dtrainhost_DIR={sdk}", cwd=tmp_path)
    assert refusal.returncode != 0 and "2.11.0" in refusal.stdout
