# Redis for development, on loopback only.
#
#   docker compose up -d                     redis://127.0.0.1:6379
#   docker compose --profile cluster up -d   also three masters, on 127.0.0.1:7001 to 7003

x-server: &server
  image: ${TALLYBIT_REDIS8_IMAGE:-redis:8}
  restart: unless-stopped

services:
  redis:
    <<: *server
    # Protected mode would refuse the connections that Docker forwards from the host.
    command: redis-server --appendonly yes --maxmemory-policy noeviction --protected-mode no
    ports:
      - 127.0.0.1:${TALLYBIT_PORT:-6379}:6379
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 1s
      retries: 60

  # The three nodes share a container, so that the loopback addresses which they
  # announce are right for each other and for clients on the host.
  cluster:
    <<: *server
    profiles: [cluster]
    environment:
      PORTS: ${TALLYBIT_PORT_1:-7001} ${TALLYBIT_PORT_2:-7002} ${TALLYBIT_PORT_3:-7003}
    command:
      - sh
      - -c
      - |
        trap 'kill $$servers; wait' TERM INT
        for port in $$PORTS; do
          mkdir -p /data/$$port
          redis-server --port $$port --dir /data/$$port --cluster-enabled yes --cluster-announce-ip 127.0.0.1 \
            --appendonly yes --maxmemory-policy noeviction --protected-mode no &
          servers="$$servers $$!" nodes="$$nodes 127.0.0.1:$$port"
          until redis-cli -p $$port ping | grep -q PONG; do sleep 0.1; done
        done
        if redis-cli -p $$port cluster info | grep -q 'cluster_slots_assigned:0'; then
          redis-cli --cluster create $$nodes --cluster-yes
        fi
        wait
    ports:
      - 127.0.0.1:${TALLYBIT_PORT_1:-7001}:${TALLYBIT_PORT_1:-7001}
      - 127.0.0.1:${TALLYBIT_PORT_2:-7002}:${TALLYBIT_PORT_2:-7002}
      - 127.0.0.1:${TALLYBIT_PORT_3:-7003}:${TALLYBIT_PORT_3:-7003}
    volumes:
      - cluster:/data
    healthcheck:
      test: for port in $$PORTS; do redis-cli -p $$port cluster info | grep -q cluster_state:ok || exit 1; done
      interval: 1s
      retries: 60

volumes:
  redis:
  cluster:
