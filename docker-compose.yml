# Five independent Redis masters on 127.0.0.1:7001-7005, for trying Quorumlock out.
# `make up` starts and initialises them, and `make down` removes them.
#
# The profile "sentinel" adds what a quorum lock replaces: a master (7011), its
# replica (7012) and a Sentinel (7013) that knows the master as "chaos".
# Start it with `make up PROFILE=sentinel`.

x-node: &node
  image: ${REDIS_IMAGE:-redis:7}
  command: [redis-server, --save, "", --protected-mode, "no"]
  healthcheck:
    test: [CMD, redis-cli, ping]
    interval: 1s
    timeout: 2s
    retries: 30

services:
  node1: {<<: *node, ports: ["127.0.0.1:7001:6379"]}
  node2: {<<: *node, ports: ["127.0.0.1:7002:6379"]}
  node3: {<<: *node, ports: ["127.0.0.1:7003:6379"]}
  node4: {<<: *node, ports: ["127.0.0.1:7004:6379"]}
  node5: {<<: *node, ports: ["127.0.0.1:7005:6379"]}

  master:
    <<: *node
    profiles: [sentinel]
    command: [redis-server, --save, "", --protected-mode, "no", --repl-diskless-sync-delay, "0"]
    ports: ["127.0.0.1:7011:6379"]

  replica:
    <<: *node
    profiles: [sentinel]
    command: [redis-server, --save, "", --protected-mode, "no", --replicaof, master, "6379"]
    ports: ["127.0.0.1:7012:6379"]
    depends_on:
      master: {condition: service_healthy}

  sentinel:
    <<: *node
    profiles: [sentinel]
    # A Sentinel must have a file that it can rewrite.
    command:
      - sh
      - -c
      - |
        printf '%s\n' 'sentinel resolve-hostnames yes' 'sentinel monitor chaos master 6379 1' \
          'sentinel down-after-milliseconds chaos 1000' >/tmp/sentinel.conf
        exec redis-server /tmp/sentinel.conf --sentinel --port 6379 --protected-mode no
    ports: ["127.0.0.1:7013:6379"]
    depends_on:
      replica: {condition: service_healthy}
