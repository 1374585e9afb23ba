# What the readers of tables and arrays share: columns, labels, and gathering batches.
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
add_library(trainhost_tables STATIC
  array.cpp columns.cpp data_file.cpp gzip.cpp label_files.cpp labels.cpp large_values.cpp model_limits.cpp
  request.cpp spelling.cpp table.cpp words.cpp)
use_base(trainhost_tables)
target_link_libraries(trainhost_tables PRIVATE PkgConfig::utf8proc ZLIB::ZLIB)
target_compile_options(trainhost_tables PRIVATE -fopenmp-simd)
