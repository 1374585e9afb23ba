find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(trainhost_http STATIC cancellation.cpp client.cpp digest.cpp retry.cpp secrets.cpp
  url.cpp)
find_path(BOOST_STRING_INCLUDE_DIR boost/algorithm/string/replace.hpp REQUIRED)
target_include_directories(trainhost_http SYSTEM PRIVATE ${BOOST_STRING_INCLUDE_DIR})
target_compile_definitions(trainhost_http PRIVATE TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_http PRIVATE CURL::libcurl OpenSSL::Crypto)
use_base(trainhost_http)
