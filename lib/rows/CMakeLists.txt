add_library(trainhost_rows STATIC
  blocks.cpp convert.cpp flat_table.cpp layout.cpp line_reader.cpp line_sources.cpp reader.cpp
  row_labels.cpp store.cpp store_cache.cpp stored_rows.cpp)
target_link_libraries(trainhost_rows
  PUBLIC trainhost_tokenizer
  PRIVATE trainhost_cache trainhost_tables Crc32c::crc32c ZLIB::ZLIB)
use_base(trainhost_rows)
