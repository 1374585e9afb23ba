# trainhost_add_plugin(NAME [TORCH] SOURCE...) builds libNAME.so, which exports only its entry and
# has no undefined symbols and no misspelt handler. TORCH links LibTorch, for a model plugin.
function(trainhost_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TORCH" "" "")
  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
  add_library(${name} MODULE ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE trainhost::sdk)
  target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,defs)
  set_target_properties(${name} PROPERTIES
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    CXX_SCAN_FOR_MODULES OFF LINK_DEPENDS "${exports}")
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(${name} PRIVATE cxx_std_20)
    _trainhost_check_handlers(${name})
  endif()
  if(arg_TORCH)
    _trainhost_find_torch()
    target_link_libraries(${name} PRIVATE torch)
  endif()
endfunction()

# trainhost_add_test(NAME PLUGIN SOURCE...) builds a program from the plugin's objects and a test
# that uses <trainhost/testing.h>, and registers it with CTest.
function(trainhost_add_test name plugin)
  find_package(Threads REQUIRED)
  add_executable(${name} ${ARGN} $<TARGET_OBJECTS:${plugin}>)
  target_link_libraries(${name} PRIVATE $<TARGET_PROPERTY:${plugin},LINK_LIBRARIES> Threads::Threads)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(${name} PRIVATE cxx_std_20)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX CXX_SCAN_FOR_MODULES OFF)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# The symbol tells `trainhost check-plugin` that it need not look for the sources.
function(_trainhost_check_handlers name)
  add_custom_command(TARGET ${name} PRE_LINK VERBATIM COMMAND "${CMAKE_COMMAND}"
    "-DSOURCES=$<TARGET_GENEX_EVAL:${name},$<TARGET_PROPERTY:${name},SOURCES>>"
    "-DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR}"
    "-DINCLUDE_DIRS=$<TARGET_PROPERTY:${name},INCLUDE_DIRECTORIES>"
    -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/TrainhostCheckHandlers.cmake")
  target_link_options(${name} PRIVATE LINKER:--defsym=trainhost_handlers_checked=1)
endfunction()

# An SDK that was installed with a host knows that host's LibTorch, and takes no other version.
function(_trainhost_find_torch)
  if(TARGET torch)
    return()
  endif()
  include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/TrainhostHostTorch.cmake" OPTIONAL RESULT_VARIABLE known)
  if(known)
    list(APPEND CMAKE_PREFIX_PATH "${host_torch_prefix}")
    find_package(Torch ${host_torch_version} EXACT REQUIRED)
  else()
    find_package(Torch REQUIRED)
  endif()
endfunction()
