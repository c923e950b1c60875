import { serve } from '../threads/serve.js'
import { encoderOperations } from './operations.js'

serve(encoderOperations)
