import { once } from 'node:events'
import { createServer } from 'node:http'
import { atEnd } from './server.js'

/** Stands for Hugging Face, on loopback. Its `url` is for HF_ENDPOINT, and `asked` lists the paths so far. */
export async function startHub(answer) {
  const asked = []
  const server = createServer(({ url }, response) => {
    asked.push(url)
    answer(url, response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  atEnd(() => server.close().closeAllConnections())
  return { url: `http://127.0.0.1:${server.address().port}`, asked }
}
