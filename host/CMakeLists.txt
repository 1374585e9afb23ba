find_package(CLI11 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# The part of the host that needs no LibTorch.
add_library(trainhost_core STATIC
  checkpoint/resume_check.cpp checkpoint/run_folder.cpp checkpoint/run_outputs.cpp
  checkpoint/run_record.cpp checkpoint/start_point.cpp checkpoint/store.cpp
  config/command_line.cpp config/dependent_keys.cpp config/keys.cpp config/load_settings.cpp
  config/settings.cpp
  data/file_identity.cpp data/held_out.cpp
  loop/events.cpp loop/history.cpp loop/plan.cpp loop/progress.cpp
  optim/greedy_rate.cpp optim/schedule.cpp
  plugins/finder.cpp plugins/host_table.cpp plugins/instance.cpp plugins/library.cpp plugins/options.cpp
  plugins/media.cpp
  plugins/plugin_set.cpp plugins/record.cpp plugins/registry.cpp plugins/signals.cpp plugins/value_tree.cpp
  plugins/isolation.cpp plugins/restarts.cpp
  ranks/coordinator.cpp ranks/world.cpp)
use_base(trainhost_core)
target_compile_definitions(trainhost_core PRIVATE BOOST_DLL_USE_STD_FS TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_core PUBLIC trainhost_logging PRIVATE trainhost_yaml Boost::headers CLI11::CLI11 ${CMAKE_DL_LIBS})

add_library(trainhost_flat_kernels STATIC optim/flat_kernels.cpp)
target_include_directories(trainhost_flat_kernels PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(trainhost_flat_kernels PRIVATE -O3 -fno-math-errno -ffp-contract=off)
target_link_libraries(trainhost_flat_kernels PRIVATE torch OpenMP::OpenMP_CXX)

# An executable's own objects are built with -fPIE, which the precompiled headers do not match.
add_library(trainhost_objects OBJECT main.cpp
  app/application.cpp app/components.cpp app/flush.cpp app/generate.cpp app/merge.cpp app/data_files.cpp app/takeover.cpp
  app/start_report.cpp
  checkpoint/checkpointer.cpp checkpoint/parts.cpp
  data/dataset.cpp data/run_data.cpp
  extensions/inference.cpp extensions/run.cpp extensions/tensors.cpp extensions/training.cpp
  loop/evaluator.cpp loop/saver.cpp loop/trainer.cpp loop/training_state.cpp
  loop/update.cpp
  model/allocator.cpp model/device.cpp model/model_files.cpp model/model_plugin.cpp model/network.cpp
  model/loans.cpp model/sharded_pass.cpp model/shards.cpp ranks/shared_file.cpp ranks/transfers.cpp
  optim/builtin_optimizers.cpp optim/gradients.cpp optim/optimizer.cpp optim/parameter_groups.cpp
  optim/plugin_optimizer.cpp)
use_base(trainhost_objects TORCH)
target_compile_definitions(trainhost_objects PRIVATE TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_objects PRIVATE trainhost_core trainhost_flat_kernels trainhost_tensors ${CMAKE_DL_LIBS})

add_executable(trainhost)
target_link_libraries(trainhost PRIVATE trainhost_objects)
set_target_properties(trainhost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(trainhost control_plugin generation_plugin isolator_plugin pretrained_plugin scoring_plugin
  sharding_configs_plugin)
install(TARGETS trainhost RUNTIME DESTINATION bin)
