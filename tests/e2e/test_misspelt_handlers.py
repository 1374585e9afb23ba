"""A handler with a wrong name is caught by trainhost_add_plugin, and by check-plugin."""

import shutil

import pytest
from harness import BUILD, ROOT, TOOLCHAIN, fixture_plugin
from toolchain import CXX, SDK_INCLUDE, attempt, call, check_plugin

SAVE = "std::string save_state() const { return {}; }"
LOAD = "void load_state(std::string_view, uint32_t /*version*/) {}"

# A class's members, and what is said of them.
MISSPELT = {
    "void on_evalute(trainhost::Event&) {}": 'Did you mean "on_evaluate"?',
    "void\non_step_ned ([[maybe_unused]] const Event& event) const noexcept\n{}": 'Did you mean "on_step_end"?',
    "auto onTrainBegin(auto& event) -> void {}": 'Did you mean "on_train_begin"?',
    "void no_log(Event&) {}": 'Did you mean "on_log"?',
    "void on_gradients(Event&) {}": 'Did you mean "on_gradients_ready"?',
    "void on_validation_batch_start(Event&) {}": "The handlers are on_init_end, on_train_begin,",
    "void on_sav(Event& event); }; void Mine::on_sav(Event& event) {": 'Did you mean "on_save"?',
    '// on_lgo\n/* on_lgo */ char a = \'"\'; const char* b = "on_lgo \\" //"; void on_lgo(Event&) {}': '"on_log"?',
    "void on_log(Event&) {}void on_exti(Event&) {}": 'Did you mean "on_exit"?',
    '#include "members.hpp"': "members.hpp: on_epoch_edn is never called",
    SAVE.replace("save_state", "save_sate"): 'Did you mean "save_state"?',
    SAVE + LOAD.replace("load_state", "laod_state"): 'Did you mean "load_state"?',
    SAVE.replace("save_state", "serialize") + LOAD: "load_state is never called, since there is no save_state",
}
FINE = [
    "void on_evaluate(Event&) {} void on_event(Event&) {}" + SAVE + LOAD,
    "void on_log(Event& event) { on_any(event); } void on_any(Event&) {}",
    "void on_any(Event&) {} static constexpr auto pointer = &Mine::on_any;",
    "[[maybe_unused]] void on_evalute(Event&) {}",
    "void on_evalute(Event&) override {}",
    "void on_evalute(Event&);",
    "void on_retry(int) {} void on_reply(Event&, int) {} void on_key(KeyEvent&) {} void describe(Event&) {}",
    "void save_stats() {} std::string summary() { return {}; } std::string state() { return {}; }",
    SAVE + LOAD + SAVE.replace("save_state", "save_state2"),
    "// void on_evalute(Event&) {}\n/* " + "* " * 5000 + "void on_evalute(Event&) {} */",
]


def both_checks(trainhost, members, code):
    source = trainhost.folder / "mine.cpp"
    source.write_text(f"struct Mine {{\n{members}\n}};\nTRAINHOST_PLUGIN(Mine, {{}})\n")
    (trainhost.folder / "members.hpp").write_text('#include "members.hpp"\nvoid on_epoch_edn(Event&) {}')
    script = ROOT / "sdk/cmake/TrainhostCheckHandlers.cmake"
    places = ["-DSOURCES=mine.cpp", f"-DSOURCE_DIR={trainhost.folder}", f"-DINCLUDE_DIRS={SDK_INCLUDE}"]
    built = attempt("cmake", *places, "-P", script)
    assert built.returncode == code, built.stdout
    flags = ["--only", "handlers", "--source", source]
    checked = check_plugin(trainhost, fixture_plugin("faulty_sound_callback"), *flags, code=code)
    return built.stdout.replace(": error:", ":"), checked


@pytest.mark.parametrize("members", MISSPELT, ids=range(len(MISSPELT)))
def test_both_catch(trainhost, members):
    for text in both_checks(trainhost, members, code=1):
        assert MISSPELT[members] in text


@pytest.mark.parametrize("members", FINE, ids=range(len(FINE)))
def test_both_allow(trainhost, members):
    built, checked = both_checks(trainhost, members, code=0)
    assert built == ""
    assert "ok    handlers    it hears train_begin, step_end\n" in checked


SOURCE = """#include <trainhost/plugin.hpp>
struct Mine {
  trainhost::Host host;
  void on_log(trainhost::Event&) {}
  void on_evalute(trainhost::Event&) {}
  void on_trian_end(trainhost::Event&);
};
void Mine::on_trian_end(trainhost::Event&) {}
TRAINHOST_PLUGIN(Mine, {.id = "mine"})
"""


def test_the_build_fails_until_the_name_is_right(trainhost):
    project = trainhost.folder / "a project"
    project.mkdir()
    (project / "mine.cpp").write_text(SOURCE)
    (project / "other.cpp").touch()
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(mine LANGUAGES CXX)\nfind_package(trainhost 1.0 REQUIRED)\n"
        "trainhost_add_plugin(mine other.cpp)\ntarget_sources(mine PRIVATE $<1:${CMAKE_SOURCE_DIR}/mine.cpp>)\n"
    )
    call("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={BUILD}", cwd=project)
    for _ in range(2):
        built = attempt("cmake", "--build", "build", cwd=project)
        assert built.returncode != 0
        assert '"on_evaluate"?' in built.stdout and '"on_train_end"?' in built.stdout
    (project / "mine.cpp").write_text(SOURCE.replace("evalute", "evaluate").replace("trian", "train"))
    call("cmake", "--build", "build", cwd=project)

    library = shutil.move(project / "build/libmine.so", trainhost.folder)
    shutil.rmtree(project)
    assert "ok    handlers    it hears log, evaluate, train_end" in check_plugin(
        trainhost, library, "--only", "handlers"
    )
    assert "Hears: log, evaluate, train_end\n" in call(BUILD / "libexec/trainhost-tools", "plugins", library)


def test_check_plugin_finds_the_source_of_a_plugin_that_was_built_by_hand(trainhost):
    top = trainhost.folder / "far/away"
    for name in ("src", "out", "other"):
        (top / name).mkdir(parents=True)
    source, library = top / "src/plugin.cpp", top / "out/libmine.so"
    source.write_text(SOURCE)
    (top / "other/plugin.cpp").write_text(SOURCE.replace('"mine"', '"other"'))
    call(CXX, "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{SDK_INCLUDE}", source, "-o", library)

    def check(code, *flags):
        return check_plugin(trainhost, library, "--only", "handlers", *flags, code=code)

    text = check(1)
    assert "FAIL  handlers    it hears log\n" in text
    assert f"{source}: on_evalute is never called" in text and '"on_train_end"?' in text

    source = source.rename(top / "src/elsewhere.cpp")
    text = check(1)  # only the function that is defined outside the class has a symbol
    assert '"on_train_end"?' in text and "on_evalute" not in text

    call(TOOLCHAIN / "x86_64-conda-linux-gnu-strip", library)
    assert "skip  handlers    it hears log. Its source was not found" in check(0)
    assert '"on_evaluate"?' in check(1, "--source", source)
