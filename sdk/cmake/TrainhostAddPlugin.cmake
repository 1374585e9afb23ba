# trainhost_add_plugin(NAME SOURCE...) builds libNAME.so, which exports only its entry and has no
# undefined symbols.
function(trainhost_add_plugin name)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE trainhost::sdk)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)
  set_target_properties(${name} PROPERTIES
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    CXX_STANDARD 20 LINK_DEPENDS ${exports})
endfunction()
