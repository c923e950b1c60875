import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { packagePath } from '../../common/paths.js'

const PACKAGE_FOLDER = /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/

/** The licence texts of the packages that a bundle's input files belong to. Equal texts are printed once. */
export function notices(inputs: readonly string[]): string {
  // Installed in an app, this package has its dependencies beside it, so their relative paths lack node_modules.
  const files = inputs.filter((input) => !input.includes(':')).map((input) => packagePath(input))
  const folders = new Set(files.flatMap((file) => PACKAGE_FOLDER.exec(file)?.[0] ?? []))
  const packagesByText = new Map<string, string[]>()
  for (const folder of [...folders].sort()) {
    const read = (file: string) => readFileSync(join(folder, file), 'utf8')
    const { name, version, license } = JSON.parse(read('package.json'))
    const licences = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file))
    const text = licences.map(read).join('\n') || `Licence: ${license}`
    packagesByText.set(text, [...(packagesByText.get(text) ?? []), `${name} ${version}`])
  }
  return Array.from(packagesByText, ([text, names]) => `${names.join('\n')}\n\n${text}`).join(
    `\n${'='.repeat(80)}\n`,
  )
}
