set(data ${PROJECT_SOURCE_DIR}/plugins/data)
add_unit_test(tables
  SOURCES arrays_test.cpp csv_test.cpp data_file_test.cpp
    ${data}/idx/parser.cpp ${data}/npy/parser.cpp ${data}/safetensors/columns.cpp
  LIBRARIES trainhost_csv ZLIB::ZLIB)
