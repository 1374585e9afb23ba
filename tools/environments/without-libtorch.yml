# What builds trainhost on a LibTorch of your own.
name: trainhost-without-libtorch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc_linux-64 15.*
  - gxx_linux-64 15.*
  - cmake >=3.25
  - ninja
  - pkg-config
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
  - libarrow
  - libparquet
