# new-plugin and check-plugin.
add_library(trainhost_tools STATIC
  commands.cpp new_plugin.cpp
  check_runner.cpp child_process.cpp subject.cpp made_up_run.cpp
  library_checks.cpp old_host_check.cpp provider_checks.cpp run_checks.cpp state_checks.cpp)
use_base(trainhost_tools)
target_include_directories(trainhost_tools SYSTEM PRIVATE ${BOOST_DLL_INCLUDE_DIR} ${TORCH_INCLUDE_DIRS})
target_compile_definitions(trainhost_tools PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(trainhost_tools PRIVATE trainhost_plugins CLI11::CLI11 ${CMAKE_DL_LIBS})

# check-plugin's children. Its search path lets a model plugin find LibTorch, as it would in the host.
add_executable(trainhost-check check_main.cpp)
target_link_libraries(trainhost-check PRIVATE trainhost_tools trainhost_base)
target_link_options(trainhost-check PRIVATE LINKER:--disable-new-dtags)
set_target_properties(trainhost-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec
  BUILD_RPATH ${TORCH_INSTALL_PREFIX}/lib INSTALL_RPATH ${TORCH_INSTALL_PREFIX}/lib)
install(TARGETS trainhost-check RUNTIME DESTINATION libexec)

# The templates lie beside the program, in the build tree as in an installed one.
file(GLOB_RECURSE templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} templates/*)
foreach(file IN LISTS templates)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/trainhost/${file} COPYONLY)
endforeach()
install(DIRECTORY templates DESTINATION share/trainhost)
