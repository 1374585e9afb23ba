find_package(PNG 1.6.22 REQUIRED)

# For every logger: metric names, media, the run's settings, protobuf, and log files that resume.
add_library(trainhost_tracking STATIC log_file.cpp media.cpp metrics.cpp run_config.cpp)
target_link_libraries(trainhost_tracking PRIVATE Boost::headers Crc32c::crc32c PNG::PNG)
use_base(trainhost_tracking)

# For those that send to a service: credentials, the spool on disk, and the background queues.
add_library(trainhost_sending STATIC
  record.cpp send_queue.cpp sender.cpp setting.cpp spool.cpp tracker.cpp worker.cpp)
target_link_libraries(trainhost_sending PUBLIC trainhost_http trainhost_tracking)
use_base(trainhost_sending)
