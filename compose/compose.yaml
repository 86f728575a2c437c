# The chaos stack, to keep running: `docker compose -f compose/compose.yaml up --wait`.
#
#   127.0.0.1:7233   Temporal            127.0.0.1:7234   Temporal, through Toxiproxy's proxy "temporal"
#   127.0.0.1:8233   Temporal's web UI   127.0.0.1:8474   Toxiproxy's API
name: helikon

services:
  temporal:
    image: ${HELIKON_TEMPORAL_IMAGE:-temporalio/temporal:1.7.0}
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --sqlite-pragma=journal_mode=WAL
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=10000
    environment:
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    ports:
      - 127.0.0.1:${HELIKON_TEMPORAL_PORT:-7233}:7233
      - 127.0.0.1:${HELIKON_UI_PORT:-8233}:8233
    volumes:
      - state:/home/temporal
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace=default, --address=127.0.0.1:7233]
      interval: 2s
      timeout: 10s
      retries: 30

  toxiproxy:
    image: ${HELIKON_TOXIPROXY_IMAGE:-ghcr.io/shopify/toxiproxy:2.12.0}
    command: [-host=0.0.0.0, -config=/toxiproxy.json]
    ports:
      - 127.0.0.1:${HELIKON_PROXIED_PORT:-7234}:7234
      - 127.0.0.1:${HELIKON_TOXIPROXY_PORT:-8474}:8474
    volumes:
      - ./toxiproxy.json:/toxiproxy.json:ro
    healthcheck:
      # An image that was built from the server alone has no other program to ask with.
      test: [CMD, /toxiproxy, -version]
      interval: 2s
    depends_on:
      temporal:
        condition: service_healthy

volumes:
  state:
