// Writes out a module's exports as the compiler sees them. Types that it does not export are spelled out in place,
// so moving, renaming or commenting one changes nothing, while changing a field does.

import { API, ModifierFlags, ModuleKind, SymbolFlags } from 'typescript/sync'

const indent = (text) => text.replace(/^/gm, '  ')
const isBorrowed = (symbol) => symbol.declarations.some(({ path }) => /node_modules|^bundled:/.test(path))
const isPrivate = ({ valueDeclaration }) => valueDeclaration?.resolve().modifierFlags & ModifierFlags.Private

const alternatives = (type) => (type.isUnionType() ? type.getTypes() : [type])

class Printer {
  /** Widest first, so that a union is told in as few names as possible. */
  private readonly named

  constructor(
    private readonly checker,
    symbols,
  ) {
    this.named = symbols
      .map((symbol) => ({ name: symbol.name, parts: alternatives(checker.getDeclaredTypeOfSymbol(symbol)) }))
      .sort((a, b) => b.parts.length - a.parts.length)
  }

  refer(type, ownName?) {
    const rest = new Set(alternatives(type))
    const texts = []
    for (const { name, parts } of this.named) {
      if (name === ownName || !parts.every((part) => rest.has(part))) continue
      texts.push(name)
      for (const part of parts) rest.delete(part)
    }
    texts.push(...Array.from(rest, (part) => this.spell(part)))
    return texts
      .map((text) => (texts.length > 1 && text.startsWith('(') ? `(${text})` : text))
      .sort((a, b) => Number(a === 'undefined') - Number(b === 'undefined') || (a < b ? -1 : 1))
      .join(' | ')
      .replace('false | true', 'boolean')
      .replace('<ArrayBuffer | SharedArrayBuffer>', '')
  }

  private spell(type) {
    if (!type.isObjectType() && !type.isIntersectionType()) return this.checker.typeToString(type)
    // `string & {}` keeps the literals beside it in a union, and is still only a string.
    const primitive = type.isIntersectionType() && type.getTypes().find((part) => !part.isObjectType())
    if (primitive) return this.spell(primitive)
    const signatures = type.getCallSignatures()
    if (signatures.length > 0) return signatures.map((signature) => this.signature(signature)).join(' & ')
    const symbol = type.getSymbol()
    const name = type.isTupleType() ? 'Tuple' : symbol && isBorrowed(symbol) && symbol.name
    if (!name || name === '__type') return this.members(type)
    const parameters = type.isTypeReference() ? this.checker.getTypeArguments(type) : []
    return parameters.length > 0 ? `${name}<${parameters.map((each) => this.refer(each)).join(', ')}>` : name
  }

  signature(signature) {
    const parameters = signature.getParameters().map((parameter) => {
      const isOptional = this.checker.isOptionalParameter(parameter.valueDeclaration.resolve())
      return this.entry(parameter, isOptional)
    })
    return `(${parameters.join(', ')}) => ${this.refer(signature.getReturnType())}`
  }

  private members(type) {
    const indexes = type
      .getIndexInfos()
      .map(({ keyType, valueType }) => `[${this.refer(keyType)}]: ${this.refer(valueType)}`)
    const properties = type
      .getProperties()
      .filter((property) => !isPrivate(property))
      .map((property) => this.entry(property, property.flags & SymbolFlags.Optional))
    return `{\n${indent([...indexes, ...properties.sort()].join('\n'))}\n}`
  }

  private entry(symbol, isOptional) {
    const type = this.refer(this.checker.getTypeOfSymbol(symbol))
    // The compiler numbers a well-known symbol, and the number changes with the source.
    const name = symbol.name.replace(/^__@(\w+)@\d+$/, '[Symbol.$1]')
    return isOptional ? `${name}?: ${type.replace(/ \| undefined$/, '')}` : `${name}: ${type}`
  }
}

/** `values` names the exports that exist at run time. */
export function publicTypes(declarationFile, values) {
  const api = new API()
  try {
    const compilerOptions = { strict: true, module: ModuleKind.NodeNext, types: ['node'] }
    const createPrograms = [{ rootFiles: [declarationFile], compilerOptions }]
    const [{ checker }] = api.createSnapshot({ createPrograms }).getProjects()
    const exported = checker
      .getExportsOfModule(checker.getSymbolOfSourceFile(declarationFile))
      .map((alias) => checker.getAliasedSymbol(alias))
      .sort((a, b) => a.name.localeCompare(b.name, 'en'))
    const types = exported.filter(({ flags }) => flags & SymbolFlags.Type)
    const printer = new Printer(checker, types)
    const define = (symbol) => {
      const { name } = symbol
      const value = values.includes(name) ? checker.getTypeOfSymbol(symbol) : undefined
      if (!types.includes(symbol)) return `const ${name}: ${printer.refer(value)}`
      return [
        `type ${name} = ${printer.refer(checker.getDeclaredTypeOfSymbol(symbol), name)}`,
        ...(value?.getConstructSignatures() ?? []).map((signature) => `new ${printer.signature(signature)}`),
      ].join('\n')
    }
    return `${exported.map(define).join('\n\n')}\n`
  } finally {
    api.close()
  }
}
