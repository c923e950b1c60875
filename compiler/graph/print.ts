import { type Elementwise, type Graph, type Node, nodesOf } from './graph.js'

function functionOf(applied: Elementwise): string {
  if (applied.kind === 'shift') return `shift by ${Number(applied.by.toPrecision(4))}`
  if (applied.kind === 'step') return 'step'
  if (applied.kind === 'formula') return applied.formula.map(({ primitive }) => primitive).join('·')
  if (applied.kind === 'banded')
    return `guarded chebyshev of degrees ${applied.series.map(({ length }) => length - 1).join(', ')}`
  if (applied.kind === 'chebyshev')
    return `${applied.isGuarded ? 'guarded ' : ''}chebyshev of degree ${applied.series.length - 1}`
  return `${applied.monic ? 'monic ' : ''}polynomial of degree ${applied.coefficients.length - 1}`
}

function typeOf({ samples, shape, width }: Node): string {
  // A leading size of 1 is the batch.
  const sizes = width === 1 ? [1] : shape.slice(shape.findIndex((size) => size > 1))
  const rows = samples ? [`${samples.afterMean ? 'mean + ' : ''}${samples.count} ${samples.draws}`] : []
  return `[${[...rows, ...sizes].join(', ')}]`
}

/** One line for each node, with what a pass has found out about it. */
export function printGraph(
  graph: Graph,
  remarkOn: (node: Node) => string | undefined = () => undefined,
): string {
  const nodes = nodesOf(graph)
  const lines = nodes.map((node, index) => {
    const operator = node.kind === 'elementwise' ? functionOf(node.function) : node.kind
    const operands = node.operands.map((operand) => ` %${nodes.indexOf(operand)}`)
    const statement = `%${index} = ${operator}${operands.join(',')} : ${typeOf(node)}`
    const remark = remarkOn(node)
    return remark ? `${statement.padEnd(72)} ${remark}` : statement
  })
  return lines.join('\n')
}
