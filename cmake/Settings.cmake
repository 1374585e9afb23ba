# Compiler settings, the libraries that several folders use, and the precompiled headers.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_link_options(LINKER:--as-needed)

set(TRAINHOST_CCACHE "" CACHE FILEPATH "The ccache program to compile through, if any")
if(TRAINHOST_CCACHE)
  # Precompiled headers are cached only with this sloppiness. Depend mode spares a miss the preprocessor.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TRAINHOST_CCACHE} cache_dir=${PROJECT_SOURCE_DIR}/.cache/ccache
    base_dir=${PROJECT_SOURCE_DIR} depend_mode=true sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog 1.12 REQUIRED)
find_package(Boost 1.88 CONFIG REQUIRED COMPONENTS process)
find_package(Iconv REQUIRED)
find_package(Crc32c REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Torch REQUIRED)
if(Torch_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "trainhost needs LibTorch 2.11 or later; ${Torch_DIR} has ${Torch_VERSION}")
endif()
# A second LibTorch among the other libraries would lend its headers to this one's binaries.
get_target_property(other_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
file(REAL_PATH ${TORCH_INSTALL_PREFIX}/include torch_headers)
foreach(folder IN LISTS other_headers)
  file(REAL_PATH ${folder} folder)
  if(EXISTS ${folder}/ATen/ATen.h AND NOT folder STREQUAL torch_headers)
    message(FATAL_ERROR "${folder} has the headers of another LibTorch than ${Torch_DIR}. Take the "
      "other libraries from a prefix without one, such as tools/environments/without-libtorch.yml")
  endif()
endforeach()

# Parsing these headers is most of the build, so each set is compiled once.
function(add_shared_header name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${arg_LIBRARIES})
  target_precompile_headers(${name} PRIVATE <filesystem> <fmt/format.h> <nlohmann/json.hpp> ${arg_HEADERS})
endfunction()
add_shared_header(pch_json)
add_shared_header(pch_torch LIBRARIES torch HEADERS <ATen/ATen.h>)

# Each file would instantiate the same templates again. So the files of a target may not repeat a private name.
function(compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 9)
endfunction()

# use_base(TARGET [TORCH]) gives a target base/, the SDK, fmt and JSON, and LibTorch if asked.
function(use_base target)
  target_link_libraries(${target} PRIVATE trainhost_base)
  compile_in_batches(${target})
  if("TORCH" IN_LIST ARGN)
    target_link_libraries(${target} PRIVATE torch)
    target_precompile_headers(${target} REUSE_FROM pch_torch)
  else()
    target_precompile_headers(${target} REUSE_FROM pch_json)
  endif()
endfunction()

# Adds each folder that matches a pattern and has a CMakeLists.txt.
function(add_subdirectories pattern)
  file(GLOB lists CONFIGURE_DEPENDS ${pattern}/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
