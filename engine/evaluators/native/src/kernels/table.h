// Included inside an instruction set's namespace, after its primitives, to compile every kernel for it.
#include "arithmetic.h"
#include "pointwise.h"
#include "ntt.h"
#include "conversion.h"
#include "key_product.h"
#include "blake2xb.h"

constexpr Kernels table(std::string_view name) {
  return {
      .name = name,
      .lanes = kLanes,
      .forward = forward,
      .forwardCompact = forwardCompact,
      .toCoefficients = toCoefficients,
      .divide = divide,
      .add = add,
      .addPlain = addPlain,
      .multiplyAdd = multiplyAdd,
      .reduceWords = reduceWords,
      .multiplyPlainSum = multiplyPlainSum,
      .tensor = tensor,
      .permute = permute,
      .arrangeKey = arrangeKey,
      .keyProduct = keyProduct,
      .randomBlock = randomBlock,
  };
}
