// Decides who may call the proxy. It sees plain inputs and spends its owner's budget, and any site that is open in a
// browser can send requests to loopback.

import { timingSafeEqual, X509Certificate } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { isIP } from 'node:net'
import { createSecureContext } from 'node:tls'
import { messageOf, refuse, VeilError } from '../common/errors.js'
import { hostOf, isLoopback, isLoopbackHost } from '../common/hosts.js'
import { sha256 } from '../common/key-sets.js'

export interface GuardSettings {
  readonly listenCert?: string
  readonly listenKey?: string
  readonly listenToken?: string
}

/** The request headers that the guard checks, over HTTP or gRPC. */
export interface Peer {
  readonly host?: string
  readonly origin?: unknown
  readonly authorization?: unknown
}

export interface Tls {
  readonly cert: Buffer
  readonly key: Buffer
}

export class AccessGuard {
  private readonly certificate?: X509Certificate

  private constructor(
    readonly tls: Tls | undefined,
    private readonly token: string | undefined,
  ) {
    this.certificate = tls && new X509Certificate(tls.cert)
  }

  /** Refuses settings under which plain inputs would cross a network, or strangers could call. */
  static async open(settings: GuardSettings, addresses: readonly string[]): Promise<AccessGuard> {
    const { listenCert, listenKey, listenToken } = settings
    if (Boolean(listenCert) !== Boolean(listenKey)) refuse('--listen-cert and --listen-key go together.')
    if (listenToken !== undefined && !/^[!-~]+$/.test(listenToken))
      refuse('--listen-token must be printable ASCII without spaces, and not empty.')
    const exposed = addresses.find((address) => !isLoopback(address))
    if (exposed && !(listenCert && listenToken)) {
      refuse(
        `The proxy sees plain inputs, so it listens on ${exposed} only with --listen-cert, --listen-key and --listen-token.`,
      )
    }
    return new AccessGuard(
      listenCert && listenKey ? await readTls(listenCert, listenKey) : undefined,
      listenToken,
    )
  }

  /**
   * Refuses web pages. A site that points its own name at this machine (DNS rebinding) still sends that name in `Host`.
   */
  checkSource({ host = '', origin }: Peer): void {
    if (origin !== undefined)
      throw new VeilError('PERMISSION_DENIED', 'The proxy answers no web page. A page can use the SDK.')
    if (!this.isOwnHost(hostOf(host))) {
      throw new VeilError(
        'PERMISSION_DENIED',
        `The proxy answers only to localhost${this.tls ? ' and the names in its certificate' : ' and loopback addresses'}.`,
      )
    }
  }

  checkToken({ authorization }: Peer): void {
    if (this.token === undefined) return
    const given = /^bearer +(.*)$/i.exec(String(authorization))?.[1] ?? ''
    if (!timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(this.token))))
      throw new VeilError('UNAUTHENTICATED', "Send the proxy's token as `authorization: Bearer TOKEN`.")
  }

  private isOwnHost(host: string): boolean {
    if (isLoopbackHost(host)) return true
    return Boolean(isIP(host) ? this.certificate?.checkIP(host) : host && this.certificate?.checkHost(host))
  }
}

async function readTls(certPath: string, keyPath: string): Promise<Tls> {
  try {
    const tls = { cert: await readFile(certPath), key: await readFile(keyPath) }
    createSecureContext(tls)
    return tls
  } catch (cause) {
    refuse(`${certPath} and ${keyPath} are not a PEM certificate and its key: ${messageOf(cause)}`)
  }
}
