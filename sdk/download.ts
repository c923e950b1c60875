export async function download(url: string | URL, signal?: AbortSignal): Promise<Uint8Array> {
  const response = await fetch(url, { signal })
  if (!response.ok) throw new Error(`the answer was ${response.status}`)
  // A development server answers for any missing file with the app's page.
  if (response.headers.get('content-type')?.startsWith('text/html'))
    throw new Error('the answer was a web page')
  return new Uint8Array(await response.arrayBuffer())
}
