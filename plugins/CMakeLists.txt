foreach(kind callbacks collectives data models optimizers sources)
  add_subdirectories(${kind}/*)
endforeach()
write_plugin_catalog()
