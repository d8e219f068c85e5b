# Two Likewise servers on one PostgreSQL. docs/deploying.md says how to start them.
name: likewise

x-server: &server
  build: ..
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 4g
  # The time that running requests get after SIGTERM.
  stop_grace_period: 2m
  environment:
    LIKEWISE_API_KEY: ${LIKEWISE_API_KEY:?Set it, for example to the output of openssl rand -hex 32}
    LIKEWISE_DATABASE: postgresql://likewise@postgres/likewise
    # Unlike one in the URL, this password needs no percent-encoding.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it, for example to the output of openssl rand -hex 32}
  depends_on:
    postgres:
      condition: service_healthy

services:
  first:
    <<: *server
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["first:/data"]

  second:
    <<: *server
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["second:/data"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: likewise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it, for example to the output of openssl rand -hex 32}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server that has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=likewise]
      interval: 2s
      retries: 30

volumes:
  # Each server's is a cache of its own. Only the database's needs a backup.
  first:
  second:
  postgres:
