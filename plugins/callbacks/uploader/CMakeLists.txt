add_library(uploader_parts STATIC
  checkpoint.cpp download.cpp folder_store.cpp http_store.cpp index.cpp outbox.cpp remote.cpp
  s3_account.cpp s3_store.cpp sender.cpp store.cpp trial.cpp xml.cpp)
target_link_libraries(uploader_parts PUBLIC trainhost_delivery)
use_base(uploader_parts)

add_bundled_plugin(uploader SOURCES uploader.cpp LIBRARIES uploader_parts
  PROVIDES fetch:s3 fetch:gs fetch:file fetch:http fetch:https)
