// The contract, read from proto/. A bundle has it compiled in instead: see sdk/bundler/messages.ts.

import { readdirSync } from 'node:fs'
import { loadSync, type Options, type PackageDefinition } from '@grpc/proto-loader'
import { MESSAGE_OPTIONS } from '../grpc/message-options.js'
import { packagePath } from '../paths.js'

export function protoFiles(): string[] {
  return readdirSync(packagePath('proto', 'veil', 'v1')).map((file) => `veil/v1/${file}`)
}

export function loadContract(options: Options): PackageDefinition {
  return loadSync(protoFiles(), { ...options, includeDirs: [packagePath('proto')] })
}

export const contract = loadContract(MESSAGE_OPTIONS)
