# The demo:        docker compose --profile demo up
# Your clusters:   SETTINGS=./bcs-sync.toml docker compose up --scale worker=2
# Flower's login:  docker compose exec flower cat state/flower-login

x-role: &role
  image: bcs-sync
  pull_policy: never  # the watcher builds it
  init: true
  restart: unless-stopped
  depends_on: [redis, watcher]
  cap_drop: [ALL]
  environment:
    BCS_SYNC_REDIS: redis://redis:6379/0
    BCS_SYNC_FLOWER__LISTEN: 0.0.0.0:5555
    BCS_SYNC_METRICS__LISTEN: 0.0.0.0:9108
  volumes:
    - ${SETTINGS:-./deploy/demo.toml}:/etc/bcs-sync/bcs-sync.toml:ro
    - state:/var/lib/bcs-sync
  healthcheck:
    test: [CMD, bcs-sync, alive]
    interval: 30s
    timeout: 15s
    start_period: 30s

services:
  # Secrets pass through it, so it has no published port and keeps nothing on disk.
  redis:
    image: redis:7.2-alpine
    user: redis
    restart: unless-stopped
    command: [redis-server, --port, "6379", --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 10s

  watcher:
    <<: *role
    build: .
    pull_policy: build
    depends_on: [redis]
    command: [watch]

  worker:
    <<: *role
    command: [worker]

  beat:
    <<: *role
    command: [beat]

  flower:
    <<: *role
    command: [flower]
    ports: ["127.0.0.1:5555:5555"]

  metrics:
    <<: *role
    command: [metrics]
    ports: ["127.0.0.1:9108:9108"]

  zookeeper:
    profiles: [demo]
    image: zookeeper:3.9
    user: zookeeper
    healthcheck:
      test: [CMD, zkServer.sh, status]
      interval: 30s

  sandbox:
    profiles: [demo]
    image: bcs-sync
    pull_policy: never
    init: true
    restart: unless-stopped
    depends_on: [zookeeper, watcher]
    command: [sandbox, --zookeeper, "zookeeper:2181", --storage, "0.0.0.0:50024", --cmdb, "0.0.0.0:8080"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 50024), 5)"]
      interval: 30s

volumes:
  state:
