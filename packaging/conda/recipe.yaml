# rattler-build build --recipe packaging/conda --channel conda-forge --output-dir build-conda
context:
  version: 1.1.0

package:
  name: trainhost
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - cmake -B build -G Ninja ${CMAKE_ARGS} -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DCMAKE_PREFIX_PATH="${PREFIX}" -DCMAKE_INSTALL_PREFIX="${PREFIX}"
    - cmake --build build --parallel "${CPU_COUNT}"
    - cmake --install build --strip

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.25
    - ninja
    - pkg-config
  host:
    - libtorch 2.14.* cpu_mkl*
    - libprotobuf
    - libboost-devel
    - aws-sdk-cpp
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
  run:
    # Model plugins share C++ objects with the host and with LibTorch.
    - ${{ pin_compatible('libtorch', lower_bound='x.x.x', upper_bound='x.x.x') }}
  ignore_run_exports:
    from_package:
      - libprotobuf # only LibTorch's CMake package looks for it

tests:
  - package_contents:
      bin: [trainhost]
      include: [trainhost/plugin.h]
      files:
        - libexec/trainhost-tools
        - lib/trainhost/catalog.txt
        - lib/cmake/trainhost/trainhostConfig.cmake
        - lib/pkgconfig/trainhost.pc
        - share/bash-completion/completions/trainhost
  - script:
      - trainhost --max_steps 5 --output_dir out
      - test -f out/model.safetensors
      - trainhost check-plugin jsonl

about:
  summary: Trains models on LibTorch as Hugging Face's Trainer does, with plugins and no Python
