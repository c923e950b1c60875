version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  except:
    # The services are named for what they do: veil.v1.KeyExchange, not veil.v1.KeyExchangeService.
    - SERVICE_SUFFIX
  # Its names are another protocol's.
  ignore:
    - proto/inference
breaking:
  use:
    - FILE
