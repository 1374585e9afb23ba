set(data ${PROJECT_SOURCE_DIR}/plugins/data)
add_unit_test(data
  SOURCES arrays_test.cpp csv_test.cpp data_file_test.cpp schema_test.cpp tasks_test.cpp
    ${data}/idx/parser.cpp ${data}/npy/parser.cpp ${data}/safetensors/parser.cpp
  LIBRARIES trainhost_csv trainhost_line_sources trainhost_tasks ZLIB::ZLIB)
