# From the repository's root:
#   docker build -f deploy/Dockerfile -t veil [--build-context models=MODELS_DIR] .

ARG NODE_VERSION=24

# The examples, unless a build context of this name takes their place.
FROM scratch AS models
COPY examples/models /

FROM node:${NODE_VERSION}-bookworm AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
# The add-on picks its vector instructions when it loads, so it need not be built on the processor that runs it.
RUN npm run build \
  && node dist/engine/evaluators/native/build.js \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund
COPY --from=models / /models
# A CSPS model serves network.onnx alone. Any other ONNX file may be a head, which a server must never hold.
RUN test -z "$(find /models -iname '*.onnx' ! -name network.onnx)" \
  || { echo 'The models folder has an ONNX file other than network.onnx. Take it out.' >&2; exit 1; }
RUN chmod -R a+rX /app/proto /app/engine /app/package.json /models

FROM node:${NODE_VERSION}-bookworm-slim
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/package.json ./
COPY --from=build /app/proto proto
# The add-on is found by a digest of its sources.
COPY --from=build /app/engine/evaluators/native/src engine/evaluators/native/src
COPY --from=build /app/build build
COPY --from=build /app/dist dist
COPY --from=build /models /models
RUN install -d -o node -g node /data

# `native` makes a missing add-on an error, where `auto` would fall back to the far slower reference evaluator.
ENV NODE_ENV=production \
  VEIL_MODELS=/models \
  VEIL_DATA_DIR=/data \
  VEIL_EVALUATOR=native \
  VEIL_LISTEN=0.0.0.0:50051 \
  VEIL_METRICS_LISTEN=0.0.0.0:9464
# The base image's `node` user, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
VOLUME /data
EXPOSE 50051 9464
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
CMD ["serve"]
