# The package lies beside the program, in the build tree as in an installed one.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} trainhost_callback/*.py)
foreach(file IN LISTS sources)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/trainhost/python/${file} COPYONLY)
endforeach()
install(FILES ${sources} DESTINATION share/trainhost/python/trainhost_callback)
