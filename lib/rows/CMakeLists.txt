# Reading files into rows, and serving stored rows as batches. It knows nothing of tasks.
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(arrow REQUIRED IMPORTED_TARGET GLOBAL arrow>=20)
add_library(trainhost_rows STATIC
  array.cpp data_file.cpp joined_source.cpp label_files.cpp numbers.cpp
  row_source.cpp spelling.cpp store.cpp table.cpp)
use_base(trainhost_rows)
target_link_libraries(trainhost_rows PRIVATE trainhost_cache Crc32c::crc32c PkgConfig::utf8proc)
target_compile_options(trainhost_rows PRIVATE -fopenmp-simd)

# Apart, since Arrow takes 45 ms to load, and readers of mapped files do not need it.
add_library(trainhost_streams STATIC compressed.cpp lines.cpp)
use_base(trainhost_streams)
target_link_libraries(trainhost_streams PUBLIC trainhost_rows PRIVATE PkgConfig::arrow)
