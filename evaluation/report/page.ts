// A page built as a DOM, so that labels and names can only ever be text.

import { parseHTML } from 'linkedom'

export type PageNode = object | string

const STYLE = `
  body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff; max-width: 760px;
    margin: 2.5rem auto; padding: 0 1rem; overflow-wrap: anywhere }
  h1 { margin-bottom: 0 }
  h2 { font-size: 1.15rem; margin: 2.5rem 0 0.25rem }
  p { margin: 0.25rem 0 0.75rem; color: #4a525c }
  dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); gap: 0.6rem; margin: 1rem 0 }
  dl div { border: 1px solid #d8dde3; border-radius: 6px; padding: 0.6rem 0.75rem }
  dt { font-size: 0.8rem; color: #4a525c }
  dd { margin: 0; font-size: 1.45rem; font-weight: 600 }
  table { border-collapse: collapse; width: 100%; font-size: 0.9rem; font-variant-numeric: tabular-nums }
  th, td { padding: 0.3rem 0.5rem; border-bottom: 1px solid #e6e9ed; text-align: right; overflow-wrap: normal }
  th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere; min-width: 3rem }
  th { vertical-align: bottom }
  figure { margin: 0 0 0.75rem }
  .scrolls { overflow-x: auto }
  .alert { border-left: 4px solid #d55e00; background: #fdf1e8; color: inherit; padding: 0.6rem 0.9rem }
  @media (width >= 600px) { svg.narrow { display: none } }
  @media (width < 600px) {
    svg.wide { display: none }
    table { font-size: 0.75rem }
    th, td { padding-inline: 0.2rem }
  }
`

/** The security policy makes the browser refuse any script, and anything from the network. */
const SKELETON = `<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Veil evaluation</title><style>${STYLE}</style></head><body></body></html>`

export class Page {
  readonly document = parseHTML(SKELETON).document

  /** Attributes are the report's own; users' text goes in `children`. */
  element(tag: string, children: readonly PageNode[], attributes: Record<string, string> = {}): PageNode {
    const element = this.document.createElement(tag)
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value)
    element.append(...children)
    return element
  }

  section(title: string, explanation: string, ...content: PageNode[]): PageNode {
    return this.element('section', [
      this.element('h2', [title]),
      this.element('p', [explanation]),
      ...content,
    ])
  }

  figures(rows: readonly (readonly [title: string, value: string])[]): PageNode {
    const cards = rows.map(([title, value]) =>
      this.element('div', [this.element('dt', [title]), this.element('dd', [value])]),
    )
    return this.element('dl', cards)
  }

  table(header: readonly PageNode[], rows: readonly (readonly string[])[]): PageNode {
    const row = (tag: string, cells: readonly PageNode[]): PageNode =>
      this.element(
        'tr',
        cells.map((cell) => this.element(tag, [cell])),
      )
    const table = this.element('table', [row('th', header), ...rows.map((cells) => row('td', cells))])
    return this.element('div', [table], { class: 'scrolls' })
  }

  render(body: readonly PageNode[]): string {
    this.document.body.append(this.element('main', body))
    return `${this.document}\n`
  }
}
