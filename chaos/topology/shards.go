package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/quorumlock/quorumlock/chaos/cluster"
)

const shardCount, slotCount = 3, 16384

// A RedisCluster is three shards, each a master and a replica. Shard i begins with
// Nodes[i] as its master and Nodes[i+3] as its replica. The hash tags "b", "c" and "a"
// begin on shards 0, 1 and 2. A master that is silent for two seconds is replaced.
type RedisCluster struct {
	*cluster.Cluster
	ids map[*cluster.Node]string
}

// StartCluster returns when every member serves, and knows the role of every other.
func StartCluster(ctx context.Context) (*RedisCluster, error) {
	nodes, err := cluster.Start(ctx, 2*shardCount, cluster.Config{Args: func(*cluster.Node) []string {
		return append([]string{"--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--cluster-replica-validity-factor", "0",
			"--cluster-migration-barrier", "99"}, promptSync...)
	}})
	if err != nil {
		return nil, err
	}
	c := &RedisCluster{nodes, map[*cluster.Node]string{}}
	if err := c.form(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *RedisCluster) form(ctx context.Context) error {
	for i, node := range c.Nodes {
		if err := c.enrol(ctx, i, node); err != nil {
			return err
		}
	}
	for i, node := range c.Nodes {
		for _, other := range c.Nodes[:i] {
			if err := do(ctx, node, "CLUSTER", "MEET", loopback, portOf(other.Addr())); err != nil {
				return err
			}
		}
	}
	for i, master := range c.Nodes[:shardCount] {
		err := await(ctx, func(ctx context.Context) error {
			return do(ctx, c.Nodes[i+shardCount], "CLUSTER", "REPLICATE", c.ids[master])
		})
		if err != nil {
			return err
		}
	}
	for i, master := range c.Nodes[:shardCount] {
		if err := c.awaitRoles(ctx, master, c.Nodes[i+shardCount]); err != nil {
			return err
		}
	}
	return nil
}

// enrol gives a node an epoch of its own and, if it is a master, its slots.
func (c *RedisCluster) enrol(ctx context.Context, i int, node *cluster.Node) error {
	id, err := node.Do(ctx, "CLUSTER", "MYID")
	if err != nil {
		return err
	}
	c.ids[node] = id.Text
	if err := do(ctx, node, "CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1)); err != nil || i >= shardCount {
		return err
	}
	command := []string{"CLUSTER", "ADDSLOTS"}
	for slot := i * slotCount / shardCount; slot < (i+1)*slotCount/shardCount; slot++ {
		command = append(command, strconv.Itoa(slot))
	}
	return do(ctx, node, command...)
}

// awaitRoles waits until every running member serves, and has heard who follows whom.
func (c *RedisCluster) awaitRoles(ctx context.Context, master, replica *cluster.Node) error {
	return errors.Join(awaitReplicas(ctx, master, replica), await(ctx, func(ctx context.Context) (err error) {
		for _, node := range c.running() {
			err = errors.Join(err, expect(ctx, node, "cluster_state:ok", "CLUSTER", "INFO"),
				expect(ctx, node, "slave "+c.ids[master], "CLUSTER", "NODES"))
		}
		return err
	}))
}

func (c *RedisCluster) running() []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(node *cluster.Node) bool { return node.Pid() == 0 })
}

// Master waits until all running members agree on a running master for the slot of key,
// and returns it. After a master has been killed, that is when its replica takes over.
// No member may be frozen.
func (c *RedisCluster) Master(ctx context.Context, key string) (master *cluster.Node, err error) {
	err = await(ctx, func(ctx context.Context) error {
		running, named := c.running(), map[string]bool{}
		for _, node := range running {
			id, err := ownerOf(ctx, node, key)
			if err != nil {
				return err
			}
			named[id] = true
		}
		i := slices.IndexFunc(running, func(node *cluster.Node) bool { return named[c.ids[node]] })
		if len(named) != 1 || i < 0 {
			return fmt.Errorf("the members do not agree on a running master for %q", key)
		}
		master = running[i]
		return nil
	})
	return master, err
}

// ownerOf returns the id of the master that node has for key.
func ownerOf(ctx context.Context, node *cluster.Node, key string) (string, error) {
	slot, errSlot := node.Do(ctx, "CLUSTER", "KEYSLOT", key)
	ranges, errRanges := node.Do(ctx, "CLUSTER", "SLOTS")
	if err := errors.Join(errSlot, errRanges, expect(ctx, node, "cluster_state:ok", "CLUSTER", "INFO")); err != nil {
		return "", err
	}
	for _, r := range ranges.Items {
		if r.Items[0].Int <= slot.Int && slot.Int <= r.Items[1].Int {
			return r.Items[2].Items[2].Text, nil
		}
	}
	return "", fmt.Errorf("%s knows no master for slot %d", node, slot.Int)
}

// Failover makes the master and the replica of key's shard change places, with no
// loss of data, and returns the new master.
func (c *RedisCluster) Failover(ctx context.Context, key string) (*cluster.Node, error) {
	old, err := c.Master(ctx, key)
	if err != nil {
		return nil, err
	}
	replica := c.Nodes[(old.Index()+shardCount)%len(c.Nodes)]
	if err := c.awaitRoles(ctx, old, replica); err != nil {
		return nil, err
	}
	if err := do(ctx, replica, "CLUSTER", "FAILOVER"); err != nil {
		return nil, err
	}
	return replica, c.awaitRoles(ctx, replica, old)
}

// A Migration is a slot on its way between two masters. Until it is finished, From
// answers ASK for the keys that it lacks.
type Migration struct {
	From, To *cluster.Node
	cluster  *RedisCluster
	key      string
	slot     string
}

// Migrate begins to move the slot of key to the next shard. No key has moved yet.
func (c *RedisCluster) Migrate(ctx context.Context, key string) (*Migration, error) {
	from, err := c.Master(ctx, key)
	if err != nil {
		return nil, err
	}
	slot, err := from.Do(ctx, "CLUSTER", "KEYSLOT", key)
	if err != nil {
		return nil, err
	}
	running := c.running()
	next := slices.IndexFunc(running, func(node *cluster.Node) bool {
		return node.Index()%shardCount == (from.Index()+1)%shardCount && expect(ctx, node, "role:master", "INFO", "replication") == nil
	})
	if next < 0 {
		return nil, errors.New("the next shard has no master")
	}
	m := &Migration{From: from, To: running[next], cluster: c, key: key, slot: slot.Text}
	if err := m.setSlot(ctx, m.To, "IMPORTING", m.From); err != nil {
		return nil, err
	}
	return m, m.setSlot(ctx, m.From, "MIGRATING", m.To)
}

func (m *Migration) setSlot(ctx context.Context, node *cluster.Node, state string, other *cluster.Node) error {
	return do(ctx, node, "CLUSTER", "SETSLOT", m.slot, state, m.cluster.ids[other])
}

// Move moves up to limit of the slot's keys, and returns those.
func (m *Migration) Move(ctx context.Context, limit int) ([]string, error) {
	found, err := m.From.Do(ctx, "CLUSTER", "GETKEYSINSLOT", m.slot, strconv.Itoa(limit))
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	command := []string{"MIGRATE", loopback, portOf(m.To.Addr()), "", "0", strconv.FormatInt(patience.Milliseconds(), 10), "KEYS"}
	return found.Strings(), do(ctx, m.From, append(command, found.Strings()...)...)
}

// Finish moves the remaining keys, and returns when every member knows the slot's new master.
func (m *Migration) Finish(ctx context.Context) error {
	for {
		moved, err := m.Move(ctx, 100)
		if err != nil {
			return err
		}
		if len(moved) == 0 {
			break
		}
	}
	for _, node := range []*cluster.Node{m.To, m.From} {
		if err := m.setSlot(ctx, node, "NODE", m.To); err != nil {
			return err
		}
	}
	_, err := m.cluster.Master(ctx, m.key)
	return err
}
