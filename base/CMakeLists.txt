# Files, text and formats that the host and the plugins both need. It knows neither of them.
add_library(trainhost_base STATIC files.cpp json.cpp manifest.cpp safetensors.cpp schema.cpp text.cpp
  spill.cpp system_limits.cpp value_types.cpp wording.cpp)
target_include_directories(trainhost_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(trainhost_base PUBLIC trainhost::sdk fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE Boost::headers Crc32c::crc32c Iconv::Iconv)
# Where GNU libiconv is installed, its header hides the C library's, which is the one that CMake finds.
find_library(GNU_ICONV iconv)
if(GNU_ICONV)
  target_link_libraries(trainhost_base PRIVATE ${GNU_ICONV})
endif()
compile_in_batches(trainhost_base)
target_precompile_headers(trainhost_base REUSE_FROM pch_json)

# For programs only. A plugin logs through its host.
add_library(trainhost_logging STATIC console.cpp logging.cpp)
use_base(trainhost_logging)
target_link_libraries(trainhost_logging PRIVATE Boost::headers spdlog::spdlog)

find_package(yaml-cpp REQUIRED)
add_library(trainhost_yaml STATIC yaml.cpp)
use_base(trainhost_yaml)
target_link_libraries(trainhost_yaml PRIVATE yaml-cpp::yaml-cpp)

add_library(trainhost_tensors STATIC tensor_file.cpp)
use_base(trainhost_tensors TORCH)
