# Plugins built from the frozen 1.0 headers, which every later host must run.
add_custom_target(frozen_fixtures)
function(add_frozen_plugin name source)
  add_fixture_plugin(${name} ${source})
  target_include_directories(${name}_fixture BEFORE PRIVATE frozen/1.0)
  add_dependencies(frozen_fixtures ${name}_fixture)
endfunction()

add_frozen_plugin(frozen_witness witness.c)
add_frozen_plugin(frozen_provider ../fixtures/check_plugin/provider.c)
target_compile_definitions(frozen_provider_fixture PRIVATE FAULT="frozen_provider")
add_frozen_plugin(frozen_median_loss ${PROJECT_SOURCE_DIR}/examples/plugins/cpp_state/median_loss.cpp)

add_frozen_plugin(frozen_model model.cpp)
# The precompiled LibTorch header holds nothing of the SDK, and fits only without the export macro.
use_base(frozen_model_fixture TORCH)
set_target_properties(frozen_model_fixture PROPERTIES DEFINE_SYMBOL "")
