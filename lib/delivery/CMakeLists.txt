add_library(trainhost_delivery STATIC
  queue.cpp record.cpp sender.cpp settings.cpp spool.cpp tracker.cpp uploads.cpp worker.cpp)
target_link_libraries(trainhost_delivery PUBLIC trainhost_http trainhost_tracking)
use_base(trainhost_delivery)
