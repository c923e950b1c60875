// Usage: driver [FUZZED_INPUTS [SEED]]. `sanitize.sh` builds and runs it.
#include "support.h"

int main(int argc, char** argv) {
  const size_t inputs = argc > 1 ? std::stoull(argv[1]) : 0;
  const uint64_t seed = argc > 2 ? std::stoull(argv[2]) : 1;
  veil::test::checkPools();
  veil::test::checkLazyBounds();
  veil::test::comparePaths();
  veil::test::fuzzParsers(inputs, seed);
  for (const veil::Kernels* kernels : veil::test::testedKernels()) std::printf("%s, ", kernels->name.data());
  std::printf("%zu fuzzed inputs: passed\n", inputs);
}
