// `node dist/engine/evaluators/native/build.js` builds the add-on ahead of its first use, and prints where it is.

import { messageOf } from '../../../common/errors.js'
import { findOrBuildAddon } from './compiler.js'

try {
  console.log(await findOrBuildAddon())
} catch (error) {
  console.error(messageOf(error))
  // The compiler's whole output.
  if (error instanceof Error && error.cause) console.error(messageOf(error.cause))
  process.exitCode = 1
}
