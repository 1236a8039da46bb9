# Put TREEVOTE_ADMIN_KEY and POSTGRES_PASSWORD in .env first: see docs/operations.md.

x-treevote: &treevote
  build: .
  read_only: true
  # Uploads are spooled here. A volume, since a tmpfs would hold them in memory.
  volumes: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  environment: &database
    TREEVOTE_DATABASE_URL: postgresql://treevote@postgres/treevote
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, -c, max_connections=300, -c, idle_in_transaction_session_timeout=5min]
    environment:
      POSTGRES_USER: treevote
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which stays closed while the first start sets the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, treevote]
      interval: 2s
      retries: 30

  migrate:
    <<: *treevote
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *treevote
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --training-workers, "0"]
    environment:
      <<: *database
      TREEVOTE_ADMIN_KEY: ${TREEVOTE_ADMIN_KEY:?set TREEVOTE_ADMIN_KEY in .env}
      TREEVOTE_DRAIN_SECONDS: "2"
    stop_grace_period: 30s
    deploy:
      replicas: ${API_REPLICAS:-2}
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 5s
      retries: 12

  worker:
    <<: *treevote
    restart: unless-stopped
    command: [worker]
    environment:
      <<: *database
      TREEVOTE_HEALTH_FILE: /tmp/healthy
    stop_grace_period: 30s
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD-SHELL, "find $$TREEVOTE_HEALTH_FILE -newermt '15 seconds ago' | grep -q ."]
      interval: 5s
      retries: 12

  nginx:
    # 1.27.3 or later, to follow replicas as they come and go.
    image: nginx:1.30
    restart: unless-stopped
    ports: ["${TREEVOTE_PORT:-8000}:8080"]
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
      - ./deploy/replicas.conf:/etc/nginx/replicas.conf:ro
    depends_on:
      api: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/health/ready"]
      interval: 5s

volumes:
  database:
