find_path(BOOST_DLL_INCLUDE_DIR boost/dll/shared_library.hpp REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# The part of the host that needs no LibTorch.
add_library(trainhost_plugins STATIC
  checkpoint/run_folder.cpp checkpoint/run_outputs.cpp checkpoint/run_record.cpp
  checkpoint/start_point.cpp checkpoint/store.cpp
  commands/completion.cpp commands/listings.cpp
  config/command_line.cpp config/dependent_keys.cpp config/keys.cpp config/settings.cpp config/typed.cpp
  data/held_out.cpp
  loop/events.cpp loop/history.cpp loop/plan.cpp loop/progress.cpp
  model/model_files.cpp model/model_source.cpp
  optim/greedy_rate.cpp optim/schedule.cpp
  plugins/finder.cpp plugins/host_table.cpp plugins/instance.cpp plugins/library.cpp plugins/options.cpp
  plugins/plugin_set.cpp plugins/record.cpp plugins/roster.cpp plugins/value_tree.cpp
  ranks/world.cpp
  runtime/console.cpp runtime/signals.cpp)
use_base(trainhost_plugins)
target_include_directories(trainhost_plugins SYSTEM PRIVATE ${BOOST_DLL_INCLUDE_DIR})
target_compile_definitions(trainhost_plugins PRIVATE BOOST_DLL_USE_STD_FS TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_plugins PUBLIC trainhost_base PRIVATE CLI11::CLI11 ${CMAKE_DL_LIBS})

add_library(trainhost_flat_kernels STATIC optim/flat_kernels.cpp)
target_include_directories(trainhost_flat_kernels PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(trainhost_flat_kernels PRIVATE -O3 -fno-math-errno -ffp-contract=off)
target_link_libraries(trainhost_flat_kernels PRIVATE torch OpenMP::OpenMP_CXX)

add_library(trainhost_loop STATIC
  checkpoint/tensor_file.cpp
  commands/attempt.cpp commands/flush.cpp commands/start_report.cpp
  data/run_data.cpp
  loop/changed_settings.cpp loop/evaluation.cpp loop/gradients.cpp loop/identity.cpp
  loop/keeper.cpp loop/lender.cpp
  loop/predictions.cpp loop/run.cpp loop/snapshot.cpp loop/trainer.cpp loop/update.cpp
  model/config_fitting.cpp model/load_weights.cpp model/network.cpp
  optim/builtin_optimizers.cpp optim/optimizer.cpp optim/plugin_optimizer.cpp
  runtime/allocator.cpp runtime/device.cpp)
use_base(trainhost_loop TORCH)
target_compile_definitions(trainhost_loop PRIVATE TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_loop PUBLIC trainhost_plugins trainhost_flat_kernels)

add_executable(trainhost main.cpp)
target_link_libraries(trainhost PRIVATE trainhost_loop)
set_target_properties(trainhost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS trainhost RUNTIME DESTINATION bin)
