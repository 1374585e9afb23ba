# What builds trainhost and its C++ tests. `./run` installs it into .envs/build.
name: trainhost
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc_linux-64 15.*
  - gxx_linux-64 15.*
  - cmake >=3.25
  - ninja
  - pkg-config
  - ccache
  - libtorch 2.14.* cpu_mkl*
  - libprotobuf
  - libboost-devel
  - yaml-cpp
  - libiconv
  - nlohmann_json
  - spdlog >=1.12
  - fmt
  - cli11
  - libcurl
  - openssl
  - dlpack
  - libcrc32c
  - zlib
  - libpng
  - libjpeg-turbo
  - libexif
  - pcre2
  - libutf8proc
  - mpich
  - libarrow
  - libparquet
  - gtest
  - gmock
  - rapidcheck
  - benchmark
  - cpp-httplib
