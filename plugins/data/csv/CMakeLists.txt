add_library(trainhost_csv STATIC layout.cpp number_header.cpp numbers.cpp reader.cpp rows.cpp)
use_base(trainhost_csv)
target_link_libraries(trainhost_csv PUBLIC trainhost_tables)
add_bundled_plugin(csv SOURCES csv.cpp LIBRARIES trainhost_csv
  PROVIDES data:*.csv data:*.tsv data:*.csv.gz data:*.tsv.gz)
