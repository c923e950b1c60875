// A multi-label model's tags, as a table's cell lists them.

export const TAG_SEPARATOR = ';'
