#pragma once

#include "values.h"

namespace veil {

/** Divides by the last prime, rounding, and drops it. */
Ciphertext rescale(Context&, const Ciphertext&);

}  // namespace veil
