// The SDK's exports on every platform. Code that this reaches uses Node only through an adapter, `#platform/…` or
// `#device/…`.

export type { Photograph } from '../common/encoder/photograph.js'
export { type ErrorCode, VeilError } from '../common/errors.js'
export { BudgetError } from '../common/grpc/status.js'
export type {
  Column,
  CspsDescription,
  ModelDescription,
  PhoenixDescription,
  PlanName,
} from '../common/models/description.js'
export { type ConnectOptions, connect, type VeilClient } from './client.js'
export type { SentCall, SentMessage } from './connection.js'
export { bind, freshSecret, inverse, project, type Shape, unbind } from './csps/hrr.js'
export type {
  CspsModel,
  CspsOptions,
  DroppedPrediction,
  FailedPrediction,
  LiveOptions,
  LiveResult,
  Prediction,
  PredictOptions,
  StreamOptions,
} from './csps/model.js'
export type { ImageBytes, Input } from './input.js'
export type { DescribeOptions } from './models.js'
export type {
  Abstained,
  Certified,
  Decision,
  PhoenixAnswer,
  Scores,
  Tags,
  Values,
  Verdict,
} from './phoenix/answers.js'
export type { Cap } from './phoenix/cap.js'
export type { Floor } from './phoenix/certificate-floor.js'
export type { KeySetInfo } from './phoenix/keyring.js'
export type { BulkOptions, FailedInput, PhoenixModel, PhoenixOptions } from './phoenix/model.js'
export type { Progress, Watch } from './phoenix/progress.js'
export type { ConnectionChange } from './reachability.js'
export type { Receipt } from './receipt.js'
export type { TlsOptions } from './transport/transport.js'
export type { KeyVault } from './vault.js'
