// The services of proto/veil/v1, and the limits and headers that both ends agree on.

import type { ChannelOptions } from '@grpc/grpc-js'
import { contract } from '#platform/protos'
import type { CspsInferenceDefinition } from '../generated/veil/v1/CspsInference.js'
import type { KeyExchangeDefinition } from '../generated/veil/v1/KeyExchange.js'
import type { ModelsDefinition } from '../generated/veil/v1/Models.js'
import type { PhoenixInferenceDefinition } from '../generated/veil/v1/PhoenixInference.js'

/** Well under the 4 MiB that gRPC libraries and proxies accept by default. */
export const MAX_MESSAGE_BYTES = 2 ** 20

/** HTTP/2's default of 64 KiB would carry 1.3 MB/s over a 50 ms round trip, whatever the link. */
export const FLOW_WINDOW_BYTES = 8 * 2 ** 20

export const REQUEST_ID_HEADER = 'x-request-id'
/** A second copy of the request id, since gateways replace the usual header. */
export const OWN_REQUEST_ID_HEADER = 'veil-request-id'
/** Names the caller's key set, so that a load balancer can route it to the replica that has those keys loaded. */
export const KEY_SET_HEADER = 'veil-key-set'

/**
 * Keepalive pings are left off. A ping's answer waits behind a slow upload, Node fails a ping on a draining connection,
 * and in both cases grpc-js drops the connection. Clients call the health service instead, and servers use TCP's
 * keepalive.
 */
export const TRANSPORT_OPTIONS: ChannelOptions = {
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  'grpc.max_send_message_length': MAX_MESSAGE_BYTES,
}

/** gRPC's own health service. */
export const HEALTH_CHECK_PATH = '/grpc.health.v1.Health/Check'

export const Models = contract['veil.v1.Models'] as unknown as ModelsDefinition
export const KeyExchange = contract['veil.v1.KeyExchange'] as unknown as KeyExchangeDefinition
export const PhoenixInference = contract['veil.v1.PhoenixInference'] as unknown as PhoenixInferenceDefinition
export const CspsInference = contract['veil.v1.CspsInference'] as unknown as CspsInferenceDefinition
