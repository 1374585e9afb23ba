# The channel between the host and an isolated plugin, and the child's half of it. It uses nothing
# but the SDK, since any Python must be able to load it.
add_library(trainhost_channel STATIC mailbox.cpp)
target_include_directories(trainhost_channel PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(trainhost_channel PUBLIC trainhost::sdk Threads::Threads)

add_library(trainhost_child_objects OBJECT child.cpp)
target_link_libraries(trainhost_child_objects PUBLIC trainhost_channel ${CMAKE_DL_LIBS})

# Its own hidden libstdc++ cannot clash with the interpreter's.
add_library(trainhost_child MODULE)
target_link_libraries(trainhost_child PRIVATE trainhost_child_objects)
target_link_options(trainhost_child PRIVATE -static-libstdc++
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/child.map" LINKER:-z,defs)
set_target_properties(trainhost_child PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${TRAINHOST_PLUGIN_DIR}/child)
install(TARGETS trainhost_child LIBRARY DESTINATION lib/trainhost/child)
