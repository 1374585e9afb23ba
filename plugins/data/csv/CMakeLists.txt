add_library(trainhost_csv STATIC header.cpp records.cpp source.cpp)
use_base(trainhost_csv)
target_link_libraries(trainhost_csv PUBLIC trainhost_streams PRIVATE PkgConfig::arrow)
add_bundled_plugin(csv SOURCES csv.cpp LIBRARIES trainhost_csv trainhost_tasks
  PROVIDES data:*.csv data:*.tsv data:*.data
    data:*.csv.gz data:*.tsv.gz data:*.data.gz
    data:*.csv.zst data:*.tsv.zst data:*.data.zst
    data:*.csv.bz2 data:*.tsv.bz2 data:*.data.bz2)
