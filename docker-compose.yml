# Five independent Redis masters on 127.0.0.1:7001-7005, for trying Quorumlock out.
# `make up` starts and initialises them, and `make down` removes them.
#
# `make up PROFILE=sentinel` adds a master (7011), its replica (7012) and three Sentinels
# (7013-7015) that know the master as "chaos". `make up PROFILE=cluster` adds a Redis
# Cluster of three masters and three replicas (7021-7026).
#
# Sentinels and cluster members tell clients where to connect. So the members of each
# profile share the network of one idle container, where 127.0.0.1:PORT means the same
# server as it does outside.

x-node: &node
  image: ${REDIS_IMAGE:-redis:7}
  command: [redis-server, --save, "", --protected-mode, "no"]
  healthcheck:
    test: [CMD, redis-cli, ping]
    interval: 1s
    timeout: 2s
    retries: 30

x-member: &member
  image: ${REDIS_IMAGE:-redis:7}
  entrypoint:
    - sh
    - -c
    - exec redis-server --port $$PORT --save '' --protected-mode no --repl-diskless-sync-delay 0 "$$@"
    - member
  healthcheck:
    test: [CMD-SHELL, redis-cli -p $$PORT ping]
    interval: 1s
    retries: 30

x-monitored: &monitored
  <<: *member
  profiles: [sentinel]
  network_mode: service:sentinel-network

x-sentinel: &sentinel
  <<: *monitored
  # A Sentinel must have a file that it can rewrite.
  entrypoint:
    - sh
    - -c
    - |
      test -e sentinel.conf || printf 'sentinel %s\n' 'monitor chaos 127.0.0.1 7011 2' \
        'down-after-milliseconds chaos 1000' 'failover-timeout chaos 5000' >sentinel.conf
      exec redis-server sentinel.conf --sentinel --port $$PORT --protected-mode no
  depends_on:
    replica: {condition: service_healthy}

x-shard: &shard
  <<: *member
  profiles: [cluster]
  network_mode: service:cluster-network
  command: [--cluster-enabled, "yes", --cluster-node-timeout, "2000", --cluster-announce-ip, 127.0.0.1]

services:
  node1: {<<: *node, ports: ["127.0.0.1:7001:6379"]}
  node2: {<<: *node, ports: ["127.0.0.1:7002:6379"]}
  node3: {<<: *node, ports: ["127.0.0.1:7003:6379"]}
  node4: {<<: *node, ports: ["127.0.0.1:7004:6379"]}
  node5: {<<: *node, ports: ["127.0.0.1:7005:6379"]}

  sentinel-network: {<<: *node, profiles: [sentinel], ports: ["127.0.0.1:7011-7015:7011-7015"]}
  master: {<<: *monitored, environment: {PORT: 7011}, command: [--replica-announce-ip, 127.0.0.1]}
  replica:
    <<: *monitored
    environment: {PORT: 7012}
    command: [--replica-announce-ip, 127.0.0.1, --replicaof, 127.0.0.1, "7011"]
    depends_on:
      master: {condition: service_healthy}
  sentinel: {<<: *sentinel, environment: {PORT: 7013}}
  sentinel2: {<<: *sentinel, environment: {PORT: 7014}}
  sentinel3: {<<: *sentinel, environment: {PORT: 7015}}

  # This one also forms the cluster, and is healthy once that serves.
  cluster-network:
    <<: *node
    profiles: [cluster]
    ports: ["127.0.0.1:7021-7026:7021-7026"]
    command:
      - sh
      - -c
      - |
        for port in 7021 7022 7023 7024 7025 7026; do members="$$members 127.0.0.1:$$port"; done
        until test -e formed; do
          redis-cli blpop pause 0.5
          redis-cli --cluster create $$members --cluster-replicas 1 --cluster-yes && : >formed
        done &
        exec redis-server --save ''
    healthcheck:
      test: [CMD-SHELL, 'test -e formed && case $$(redis-cli -p 7021 cluster info) in *state:ok*) ;; *) false ;; esac']
      interval: 1s
      retries: 60
  member1: {<<: *shard, environment: {PORT: 7021}}
  member2: {<<: *shard, environment: {PORT: 7022}}
  member3: {<<: *shard, environment: {PORT: 7023}}
  member4: {<<: *shard, environment: {PORT: 7024}}
  member5: {<<: *shard, environment: {PORT: 7025}}
  member6: {<<: *shard, environment: {PORT: 7026}}
