pkg_check_modules(parquet QUIET IMPORTED_TARGET parquet>=20 arrow>=20)
if(NOT parquet_FOUND)
  message(NOTICE "Arrow's libparquet, 20 or later, was not found, so the parquet plugin is left out")
  return()
endif()

add_bundled_plugin(parquet
  SOURCES parquet.cpp parquet_rows.cpp
  LIBRARIES trainhost_rows PkgConfig::parquet
  PROVIDES data:*.parquet)
