// The trusted side of CKKS. Secrets, errors, encryption and decryption are node-seal's. Every call is heavy and
// blocks its thread once node-seal has loaded, so the client makes them in a worker.

export { Cipher, type Upcoming } from './cipher.js'
export { generateKeyDigits } from './evaluation-keys.js'
export { generateSecretKey } from './secret-key.js'
