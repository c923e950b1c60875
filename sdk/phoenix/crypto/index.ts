// The trusted side of CKKS. node-seal makes every secret and decrypts every result. Encryption, evaluation keys and
// refreshes are Veil's own, on the kernels in assembly/. Calls block their thread, so the client makes them in a worker.

export { Cipher, type Upcoming } from './cipher.js'
export { generateKeyDigits } from './evaluation-keys.js'
export { generateSecretKey } from './secret-key.js'
