# What only an installation needs.

# Completion scripts, written by the program itself, in the folders where each shell looks.
function(install_completion shell path)
  set(script ${PROJECT_BINARY_DIR}/${path})
  cmake_path(GET script PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${script} COMMAND trainhost completion ${shell} > ${script}
    DEPENDS trainhost bundled_plugins VERBATIM)
  add_custom_target(${shell}_completion ALL DEPENDS ${script})
  cmake_path(GET path PARENT_PATH destination)
  install(FILES ${script} DESTINATION ${destination})
endfunction()
install_completion(bash share/bash-completion/completions/trainhost)
install_completion(zsh share/zsh/site-functions/_trainhost)
install_completion(fish share/fish/vendor_completions.d/trainhost.fish)

# Tells trainhost_add_plugin(... TORCH) which LibTorch this host runs on. sdk/ installs the folder.
get_filename_component(torch_prefix ${Torch_DIR}/../../.. ABSOLUTE)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lib/cmake/trainhost/TrainhostHostTorch.cmake CONTENT [[
set(host_torch_version @Torch_VERSION@)
set(host_torch_prefix "@torch_prefix@")
]] @ONLY)
