// Compiled once for each instruction set.
#include "plugins/models/kernels/attention.hpp"
#include "plugins/models/kernels/dropout.hpp"
#include "plugins/models/kernels/product.hpp"
#include "plugins/models/kernels/rows.hpp"

namespace trainhost::kernels {

using namespace TRAINHOST_SIMD;

constinit const Kernels TRAINHOST_SIMD_KERNELS{.multiply = multiply,
                                               .add = add,
                                               .add_column_sums = add_column_sums,
                                               .drop = drop,
                                               .normalize = normalize,
                                               .normalize_backward = normalize_backward,
                                               .activate = activate,
                                               .activate_backward = activate_backward,
                                               .rotate = rotate,
                                               .attend = attend,
                                               .attend_backward = attend_backward,
                                               .cross_entropy = cross_entropy};

}  // namespace trainhost::kernels
