# A Redis for the examples:
#
#   docker compose -f examples/compose.yaml up -d
#   RATE_LIMITER__STORE=redis://127.0.0.1:6379 cargo run --example server
services:
  redis:
    image: redis:8
    # An evicted key is a limit that silently starts afresh, and a monthly quota should survive a restart.
    command: ["redis-server", "--maxmemory-policy", "noeviction", "--appendonly", "yes"]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["data:/data"]
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 5s

volumes:
  data:
