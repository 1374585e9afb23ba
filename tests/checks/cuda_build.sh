#!/usr/bin/env bash
# Builds the host and the model plugins against PyTorch's CUDA wheel, and replays the reference runs
# with that build: on the GPU if there is one. It needs the CUDA toolkit, and several GB for the wheel.
# usage: ./run check cuda_build [PIP_REQUIREMENT]
set -euo pipefail

wheel=$PWD/.envs/cuda-wheel
[[ -x $wheel/bin/pip ]] || python -m venv "$wheel"
"$wheel/bin/pip" install --quiet "${1:-torch}" numpy
"$wheel/bin/python" -c 'import torch; assert torch.version.cuda; print(torch.__version__, "for CUDA", torch.version.cuda)'
torch=$("$wheel/bin/python" -c 'import torch; print(torch.utils.cmake_prefix_path)')

PATH=$PWD/.envs/build/bin:$PATH
cmake --preset default -B build-cuda --log-level=ERROR -DTRAINHOST_BUILD_TESTS=OFF -DTorch_DIR="$torch/Torch" \
  -DCaffe2_DIR="$torch/Caffe2" -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DTORCH_CUDA_ARCH_LIST=8.0
cmake --build build-cuda --parallel "$(nproc)" --target trainhost \
  {gpt2,llama,mlp,cnn,pt2,torchscript,text,progress,trace,early_stopping,checkpoint_schedule}_plugin
ldd build-cuda/bin/trainhost | grep "$wheel.*libtorch_cuda"
TRAINHOST_TEST_BUILD=$PWD/build-cuda python -m pytest -q tests/e2e/test_reference.py -k "${CASES:-plain}"
