// Digits as strokes in a unit square.

/** The points of an arc. Its angles are in degrees, clockwise from three o'clock. */
function arc(x, y, across, down, from, to) {
  return Array.from({ length: 13 }, (_, step) => {
    const angle = ((from + ((to - from) * step) / 12) * Math.PI) / 180
    return [x + across * Math.cos(angle), y + down * Math.sin(angle)]
  })
}

function line(...coordinates) {
  return coordinates.flatMap((x, at) => (at % 2 ? [] : [[x, coordinates[at + 1]]]))
}

export const HANDWRITING = {
  0: [arc(0.5, 0.5, 0.33, 0.5, -90, 270)],
  1: [line(0.56, 0, 0.44, 1)],
  2: [[...arc(0.48, 0.27, 0.3, 0.27, -160, 35), ...line(0.12, 0.95, 0.5, 0.9, 0.95, 0.93)]],
  3: [[...arc(0.46, 0.23, 0.3, 0.23, -150, 90), ...arc(0.44, 0.73, 0.37, 0.27, -85, 150)]],
  4: [line(0.25, 0, 0.1, 0.55, 0.9, 0.52), line(0.75, 0, 0.68, 1)],
  5: [[...line(0.9, 0, 0.32, 0.04), ...arc(0.42, 0.7, 0.35, 0.3, -120, 150)]],
  6: [[...line(0.65, 0, 0.35, 0.28), ...arc(0.5, 0.74, 0.3, 0.26, 190, -190)]],
  7: [line(0.1, 0.05, 0.85, 0.02, 0.42, 1)],
  8: [arc(0.55, 0.23, 0.25, 0.23, 90, 450), arc(0.45, 0.73, 0.26, 0.27, -90, 270)],
  9: [arc(0.48, 0.24, 0.28, 0.24, 0, 360), line(0.77, 0.2, 0.6, 1)],
}
