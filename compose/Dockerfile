# From the project's root: docker build -f compose/Dockerfile -t outbox-relay .
FROM python:3.13-slim AS build
RUN python -m venv /opt/relay
WORKDIR /source
COPY pyproject.toml README.md ./
COPY migrations migrations
COPY relay relay
RUN /opt/relay/bin/pip install --no-cache-dir '.[otel]'

FROM python:3.13-slim AS base
COPY --from=build /opt/relay /opt/relay
ENV PATH=/opt/relay/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
USER 65534:65534
ENTRYPOINT ["relay"]

FROM base AS demo
COPY scripts/demo scripts/demo

# Last, so that a plain build gives the relay without the demo.
FROM base
