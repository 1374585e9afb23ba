# The bundled example lies beside the program, in the build tree as in an installed one.
foreach(file digits.json data/digits.csv data/README.md)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/trainhost/examples/${file} COPYONLY)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/trainhost/examples DESTINATION share/trainhost)
