// veil-inference/testing: a server for an app's own tests. docs/sdk.md describes it.

export type { Failure, Repeat, TestModel } from './model.js'
export { startTestServer, type TestCall, type TestServer, type TestServerOptions } from './server.js'
export type { CspsSpec, InputSpec, ModelSpec, PhoenixSpec } from './specs.js'
