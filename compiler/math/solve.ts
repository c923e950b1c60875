/** Gauss–Jordan elimination with pivoting, on rows that end in their right-hand side. */
export function solve(rows: number[][]): number[] {
  for (let column = 0; column < rows.length; column++) {
    const remaining = rows.splice(column).sort((a, b) => Math.abs(b[column]) - Math.abs(a[column]))
    const pivot = remaining[0].map((value) => value / remaining[0][column])
    const reduce = (row: number[]): number[] => row.map((value, index) => value - row[column] * pivot[index])
    rows = [...rows.map(reduce), pivot, ...remaining.slice(1).map(reduce)]
  }
  return rows.map((row) => row[rows.length])
}
