// ONNX converters rewrite the names of a table's columns, and users go on writing them as their data has them.

/** As skl2onnx names a column's input: `petal length (cm)` is `petal_length__cm_`, and `2nd` is `_2nd`. */
export function exportedName(column: string): string {
  return column.replace(/[^\p{L}\p{N}_+]/gu, '_').replace(/^\d/, '_$&')
}
