export { Model } from 'messages:onnx'
