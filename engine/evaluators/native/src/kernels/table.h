// Included inside an instruction set's namespace, after its primitives, to compile every kernel for it.
#include "arithmetic.h"
#include "pointwise.h"
#include "plain_sums.h"
#include "ntt.h"
#include "conversion.h"
#include "key_product.h"
#include "blake2xb.h"

constexpr Kernels table(std::string_view name) {
  return {
      .name = name,
      .lanes = kLanes,
      .forward = forward,
      .forwardColumns = forwardColumns,
      .forwardCompact = forwardCompact,
      .toCoefficients = toCoefficients,
      .divide = divide,
      .sumRows = sumRows,
      .addPlain = addPlain,
      .reduceWords = reduceWords,
      .multiplyPlainSums = multiplyPlainSums,
      .permute = permute,
      .arrangeKey = arrangeKey,
      .keyProduct = keyProduct,
      .randomBlock = randomBlock,
  };
}
