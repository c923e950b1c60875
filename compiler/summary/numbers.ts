export function figure(value: number, digits = 3): string {
  return String(Number(value.toPrecision(digits)))
}

export function percent(share: number): string {
  return `${figure(100 * share)}%`
}

const radii = new Intl.NumberFormat('en', { maximumSignificantDigits: 4, roundingMode: 'trunc' })

/** Rounded down, since a larger radius is a claim that nothing supports. */
export function formatRadius(radius: number): string {
  return radii.format(radius)
}
