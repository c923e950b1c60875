// The frameworks, and the settings that each is run at. A driver holds both client and server, and answers:
//   load { setting, …the subject's brief }   { description, keyBytes }
//   predict { input }                        { class, seconds, bytes }
//   simulate                                 the class of each test input

import { Driver, python } from '../driver.js'
import type { Answer, Contender } from './contender.js'
import type { Subject } from './subject.js'

/**
 * Each framework's settings: first the fastest that was found to keep the class of 98% of the inputs, and then a more
 * faithful or more usual one.
 */
export const SETTINGS = {
  concrete: [
    { bits: 6, roundedBits: 5 },
    { bits: 7, roundedBits: 7 },
  ],
  'concrete-trees': [{ bits: 8 }],
  orion: [
    { degree: 15, margin: 1.5, scaleBits: 26, bottomBits: 30, specialBits: [31, 30, 30, 30] },
    { degree: 63, margin: 1.25, scaleBits: 24, bottomBits: 27, specialBits: [26, 25] },
  ],
  tenseal: [{ packed: true }, { packed: false }],
} satisfies Record<string, object[]>

export type Framework = keyof typeof SETTINGS

export async function startPeer(
  { brief }: Subject,
  framework: Framework,
  setting: object,
): Promise<Contender> {
  const driver = new Driver(python(framework.split('-')[0]))
  return {
    ...(await driver.ask<Pick<Contender, 'description' | 'keyBytes'>>('load', { ...brief, setting })),
    pids: [driver.pid],
    predict: async (input) => ({
      ...(await driver.ask<Answer>('predict', { input: [...input] })),
      rounds: 1,
    }),
    simulate: () => driver.ask('simulate'),
    close: () => driver.close(),
  }
}
