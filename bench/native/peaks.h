// Included inside an instruction set's namespace: the modular product, at its fastest.

/** Makes the compiler compute a value that nothing uses. */
VEIL_INLINE void keep(Vector value) { [[maybe_unused]] volatile Vector kept = value; }

/** Shoup's product on independent registers. Returns how many it did. */
size_t multiplyInRegisters(const Prime& prime) {
  constexpr size_t kRounds = 1 << 16, kChains = 12;
  const Modulus modulus(prime);
  const Factors factor = broadcast(prime.twoTo32);
  Vector chains[kChains];
  VEIL_UNROLL for (size_t i = 0; i < kChains; i++) chains[i] = load(prime.forward.tiles + i * kLanes);
  for (size_t round = 0; round < kRounds; round++) {
    VEIL_UNROLL for (Vector& chain : chains) chain = modulus.multiply(chain, factor);
  }
  VEIL_UNROLL for (const Vector& chain : chains) keep(chain);
  return kRounds * kChains * kLanes;
}
