find_package(pugixml REQUIRED)

add_library(uploader_parts STATIC folder_store.cpp http_store.cpp index.cpp s3_store.cpp store.cpp)
target_link_libraries(uploader_parts PUBLIC trainhost_sending PRIVATE pugixml::pugixml)
use_base(uploader_parts)

add_bundled_plugin(uploader SOURCES uploader.cpp LIBRARIES uploader_parts
  PROVIDES fetch:s3 fetch:gs fetch:file fetch:http fetch:https)
