find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(trainhost_http STATIC client.cpp digest.cpp file.cpp retry.cpp secrets.cpp url.cpp)
target_compile_definitions(trainhost_http PRIVATE TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_http PUBLIC Boost::headers PRIVATE CURL::libcurl OpenSSL::Crypto)
use_base(trainhost_http)
