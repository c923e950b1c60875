// One span for each call, under the caller's own if it sent `traceparent`, exported as OTLP over HTTP.

import { status } from '@grpc/grpc-js'
import { defaultTextMapGetter, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import { setGlobalErrorHandler, W3CTraceContextPropagator } from '@opentelemetry/core'
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-proto'
import {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from '@opentelemetry/resources'
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base'
import type { Logger } from 'pino'
import { messageOf } from '../../common/errors.js'
import type { CallObserver } from './observer.js'

/** The last export comes after draining, and both must end before Kubernetes kills the pod. */
const EXPORT_TIMEOUT_MS = 3000
/** The codes that OpenTelemetry counts as a server's own failure. */
const SERVER_FAULTS = [
  'UNKNOWN',
  'DEADLINE_EXCEEDED',
  'UNIMPLEMENTED',
  'INTERNAL',
  'UNAVAILABLE',
  'DATA_LOSS',
]

/** Without an endpoint, the exporter reads the standard OTEL_EXPORTER_OTLP_* variables. */
export function exportTraces(endpoint: string | undefined, serverLog: Logger): CallObserver {
  const warn = (error: unknown) =>
    serverLog.warn({ reason: messageOf(error) }, 'traces could not be exported')
  setGlobalErrorHandler(warn)
  const url = endpoint && `${endpoint.replace(/\/$/, '')}/v1/traces`
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'veil' }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [
      new BatchSpanProcessor(new OTLPTraceExporter({ url, timeoutMillis: EXPORT_TIMEOUT_MS })),
    ],
  })
  const tracer = provider.getTracer('veil')
  const propagator = new W3CTraceContextPropagator()

  return {
    begin({ method, requestId, metadata, log }) {
      const [, service, name] = method.split('/')
      const attributes = { 'rpc.system': 'grpc', 'rpc.service': service, 'rpc.method': name }
      const parent = propagator.extract(ROOT_CONTEXT, metadata.getMap(), defaultTextMapGetter)
      const span = tracer.startSpan(`${service}/${name}`, { kind: SpanKind.SERVER, attributes }, parent)
      log.setBindings({ traceId: span.spanContext().traceId })
      return ({ code, facts, stages }) => {
        // The offset is measured now, since the monotonic clock drifts from the wall clock in a long-lived process.
        const wallOffset = Date.now() - performance.now()
        const inside = trace.setSpan(parent, span)
        for (const { name, start, end } of stages) {
          tracer
            .startSpan(name, { startTime: new Date(wallOffset + start) }, inside)
            .end(new Date(wallOffset + end))
        }
        for (const [fact, value] of Object.entries({ requestId, ...facts }))
          span.setAttribute(`veil.${fact}`, typeof value === 'object' ? JSON.stringify(value) : value)
        span.setAttribute('rpc.grpc.status_code', status[code as keyof typeof status])
        if (SERVER_FAULTS.includes(code)) span.setStatus({ code: SpanStatusCode.ERROR })
        span.end()
      }
    },
    close: () => provider.shutdown().catch(warn),
  }
}
