# A team's Quantfront on one machine. docs/team.md says how to start it.
name: quantfront

x-quantfront: &quantfront
  user: quantfront
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    QUANTFRONT_DATABASE_URL: postgresql://quantfront:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/quantfront
    QUANTFRONT_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    QUANTFRONT_ALLOWED_PATHS: /inputs
    QUANTFRONT_TASK_FOLDERS: /tasks
    QUANTFRONT_ENDPOINTS: ${ENDPOINTS:-}
    QUANTFRONT_PUBLISH_OWNERS: ${PUBLISH_OWNERS:-}
    QUANTFRONT_PUBLISH_FOLDERS: ${PUBLISH_FOLDERS:-}
    QUANTFRONT_WEBHOOKS: ${WEBHOOKS:-}
    QUANTFRONT_WEBHOOK_SECRET: ${WEBHOOK_SECRET:-}
    QUANTFRONT_PUBLIC_URL: ${PUBLIC_URL:-}
    QUANTFRONT_ARTIFACTS: ${ARTIFACTS:-}
    QUANTFRONT_CACHE_GB: ${CACHE_GB:-}
    AWS_ENDPOINT_URL: ${S3_ENDPOINT:-}
    AWS_REGION: ${S3_REGION:-}
    AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:-}
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-}
    HF_TOKEN: ${HF_TOKEN:-}
    FORWARDED_ALLOW_IPS: ${PROXY_ADDRESS:-127.0.0.1}
  volumes:
    - data:/data
    - ${INPUTS:-./inputs}:/inputs:ro
    - ${TASKS:-./tasks}:/tasks:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *quantfront
  build: {context: ., target: worker}
  healthcheck:
    test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q alive"]
    interval: 30s
    start_period: 30s

services:
  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: quantfront
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, quantfront]
      interval: 5s
      retries: 12

  # It needs no volume: a lost message is sent again from the jobs table.
  redis:
    image: redis:7
    user: redis
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  migrate:
    <<: *quantfront
    build: {context: ., target: api}
    command: [quantfront, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *quantfront
    build: {context: ., target: api}
    command: [quantfront, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *worker
    command: [quantfront, worker, --cpu, --alive-file, /tmp/alive]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [quantfront, worker, --alive-file, /tmp/alive]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  postgres:
  data:
