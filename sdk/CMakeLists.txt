add_library(trainhost_sdk INTERFACE)
add_library(trainhost::sdk ALIAS trainhost_sdk)
target_include_directories(trainhost_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
include(cmake/TrainhostAddPlugin.cmake)

# Fetched into a plugin's project, the SDK adds nothing to what that project installs.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# The build folder is laid out like an installation, so plugins can be built against either.
include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/trainhost)
foreach(file trainhostConfig.cmake TrainhostAddPlugin.cmake TrainhostCheckHandlers.cmake plugin.map)
  configure_file(cmake/${file} ${package}/${file} COPYONLY)
endforeach()
write_basic_package_version_file(${package}/trainhostConfigVersion.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
configure_file(cmake/trainhost.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/trainhost.pc @ONLY)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

install(DIRECTORY include/trainhost DESTINATION include COMPONENT sdk)
install(DIRECTORY ${package} DESTINATION lib/cmake COMPONENT sdk)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/trainhost.pc DESTINATION lib/pkgconfig COMPONENT sdk)
