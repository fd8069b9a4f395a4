"""Drives redis-py's Lock under Sentinel: redlock-chaos audit --exec 'python3 redis_py.py'"""
import json, sys, time
import redis

def say(**line):
    print(json.dumps(line), flush=True)

say(name="redis-py", version=redis.__version__, topology="sentinel", has=["renewal"],
    settings="Lock with timeout=TTL and a socket timeout of TTL/4. The driver renews, with reacquire() after each TTL/3.")
for order in map(json.loads, sys.stdin):
    now = time.monotonic()  # A lease counts from before the call that won it.
    try:
        if order["op"] == "connect":
            ttl = order["ttl_ms"] / 1000
            sentinels = [(host, int(port)) for host, port in (node.split(":") for node in order["nodes"])]
            master = redis.Sentinel(sentinels, socket_timeout=ttl / 4).master_for(order["master"])
            say(ok=True)
        elif order["op"] == "lock":
            lock = master.lock(order["name"], timeout=ttl)
            renewed, give_up = now, now + order.get("max_hold_ms", float("inf")) / 1000
            say(ok=lock.acquire(blocking=False))
        elif order["op"] == "check":  # This comes every 10 ms, so it is also the place to renew.
            if renewed + ttl / 3 < now < min(renewed + ttl, give_up) and lock.reacquire():
                renewed = now
            left = renewed + ttl - time.monotonic()
            say(ok=left > 0, valid_ms=left * 1000)
        elif order["op"] == "unlock":
            lock.release()
            say(ok=True)
    except redis.RedisError as error:
        renewed = now - ttl  # A renewal that fails ends the lease.
        say(ok=False, error=str(error))
