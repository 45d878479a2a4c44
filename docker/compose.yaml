# See docs/operations.md. The secrets come from docker/.env, which ./make-env writes.
name: askbox

x-askbox: &askbox
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  restart: unless-stopped
  init: true
  volumes: [askbox:/data]
  depends_on:
    label-studio: {condition: service_healthy}
    redis: {condition: service_healthy}
  environment:
    LABEL_STUDIO_URL: http://label-studio:8080
    ASKBOX_PUBLIC_STUDIO_URL: ${ASKBOX_PUBLIC_STUDIO_URL:-http://127.0.0.1:8080}
    LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:?run docker/make-env}
    ASKBOX_BACKEND_PASSWORD: ${ASKBOX_BACKEND_PASSWORD:?run docker/make-env}
    ASKBOX_REDIS_URL: redis://:${REDIS_PASSWORD:?run docker/make-env}@redis:6379/0
    ASKBOX_LOG_FORMAT: json

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: label_studio
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, label_studio]
      interval: 5s
      retries: 20

  redis:  # it holds nothing that must survive
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run docker/make-env}
    command: [sh, -c, 'echo "requirepass $$REDISCLI_AUTH" | redis-server --save "" -']
    init: true
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep PONG]
      interval: 5s

  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    command: [label-studio, start, --no-browser, --enable-legacy-api-token]
    depends_on:
      postgres: {condition: service_healthy}
    ports: ["127.0.0.1:8080:8080"]
    volumes: [label-studio:/label-studio/data]
    environment:
      DJANGO_DB: default
      POSTGRE_HOST: postgres
      POSTGRE_NAME: label_studio
      POSTGRE_USER: label_studio
      POSTGRE_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env}
      LABEL_STUDIO_USERNAME: ${LABEL_STUDIO_USERNAME:?run docker/make-env}
      LABEL_STUDIO_PASSWORD: ${LABEL_STUDIO_PASSWORD:?run docker/make-env}
      LABEL_STUDIO_USER_TOKEN: ${LABEL_STUDIO_API_KEY:?run docker/make-env}
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      LABEL_STUDIO_COLLECT_ANALYTICS: "false"
      LABEL_STUDIO_LATEST_VERSION_CHECK: "false"
      LABEL_STUDIO_SENTRY_DSN: ""
      LABEL_STUDIO_FRONTEND_SENTRY_DSN: ""
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/health')"]
      interval: 10s
      start_period: 10m

  backend:
    <<: *askbox
    hostname: backend  # so that a new container is the same backend
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9090/health')"]
      start_period: 10m

  worker:
    <<: *askbox
    command: [worker]
    healthcheck:
      test: [CMD, askbox, worker, --check]
      start_period: 10m

volumes:
  askbox:
  label-studio:
  postgres:
