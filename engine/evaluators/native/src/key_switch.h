// Key switching with several primes to a digit (Han and Ki, CT-RSA 2020). Each digit of a polynomial is
// converted to the ciphertext's other primes and the special ones, and its products with the key are summed
// there. Dividing by the special primes is left to `divide`, so that a sum of switches is divided once
// (Bossuat, Mouchet, Troncoso-Pastoriza and Hubaux, Eurocrypt 2021). With one special prime this is SEAL's
// key switch.
#pragma once

#include "key.h"

namespace veil {

/**
 * Relinearises a ciphertext of size 3, or rotates one of size 2, once by each key. The keys share the digits,
 * unless those are SEAL's. A ciphertext that is rotated need not be divided.
 */
std::vector<Ciphertext> switchKeys(Context&, const Ciphertext&, std::vector<std::shared_ptr<Key>>);

}  // namespace veil
