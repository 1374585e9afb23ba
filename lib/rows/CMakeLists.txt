# Reading files into rows, and serving stored rows as batches. It knows nothing of tasks.
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(arrow REQUIRED IMPORTED_TARGET GLOBAL arrow>=20)
add_library(trainhost_rows STATIC
  array.cpp compressed.cpp data_file.cpp joined_source.cpp label_files.cpp lines.cpp numbers.cpp
  row_source.cpp spelling.cpp store.cpp table.cpp)
use_base(trainhost_rows)
target_link_libraries(trainhost_rows PRIVATE trainhost_cache Crc32c::crc32c PkgConfig::utf8proc PkgConfig::arrow)
target_compile_options(trainhost_rows PRIVATE -fopenmp-simd)
