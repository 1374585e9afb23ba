set(TRAINHOST_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/trainhost)
add_custom_target(bundled_plugins)

# add_bundled_plugin(NAME SOURCES ... [LIBRARIES ...] [PROVIDES ...] [TORCH | SDK_ONLY])
#
# Makes the target NAME_plugin and lib/trainhost/libNAME.so. PROVIDES repeats the descriptor's field
# for catalog.txt, which lets the host find a model or a reader without loading every library.
# SDK_ONLY builds it as a third party would, without base/.
function(add_bundled_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TORCH;SDK_ONLY" "" "SOURCES;LIBRARIES;PROVIDES")
  set(target ${name}_plugin)
  trainhost_add_plugin(${target} ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${TRAINHOST_PLUGIN_DIR} DEFINE_SYMBOL "")
  target_compile_definitions(${target} PRIVATE TRAINHOST_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  if(arg_TORCH)
    use_base(${target} TORCH)
  elseif(NOT arg_SDK_ONLY AND NOT arg_SOURCES MATCHES "\\.c$")
    use_base(${target})
  endif()
  foreach(entry IN LISTS arg_PROVIDES)
    set_property(GLOBAL APPEND_STRING PROPERTY TRAINHOST_CATALOG "${entry} ${name}\n")
  endforeach()
  add_dependencies(bundled_plugins ${target})
  install(TARGETS ${target} LIBRARY DESTINATION lib/trainhost)
endfunction()

function(write_plugin_catalog)
  get_property(catalog GLOBAL PROPERTY TRAINHOST_CATALOG)
  file(CONFIGURE OUTPUT ${TRAINHOST_PLUGIN_DIR}/catalog.txt CONTENT "${catalog}")
  install(FILES ${TRAINHOST_PLUGIN_DIR}/catalog.txt DESTINATION lib/trainhost)
endfunction()
