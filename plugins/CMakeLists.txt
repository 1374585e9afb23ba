foreach(kind callbacks collectives data extensions models optimizers sources tasks)
  add_subdirectories(${kind}/*)
endforeach()
write_plugin_catalog()

# A keys.json adds keys to the run file. The host reads them all at start-up.
file(GLOB key_files CONFIGURE_DEPENDS */*/keys.json ../lib/*/keys.json)
file(REMOVE_RECURSE ${TRAINHOST_PLUGIN_DIR}/keys)
foreach(file IN LISTS key_files)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  configure_file(${file} ${TRAINHOST_PLUGIN_DIR}/keys/${name}.json COPYONLY)
endforeach()
install(DIRECTORY ${TRAINHOST_PLUGIN_DIR}/keys DESTINATION lib/trainhost)
