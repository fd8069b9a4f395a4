package chaos

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/topology"
)

// clusterTag is the hash tag under which the Cluster is a node, and so picks its shard.
const clusterTag = "a"

var errNotReplicated = errors.New("only a Replicated stage has a master under Sentinels and a Cluster")

// replicatedNames are the names in a history of the nodes that these faults strike.
var replicatedNames = map[FaultKind]string{SentinelFailover: "sentinel set", ClusterFailover: "cluster"}

// replicated is the two nodes of [Config.Replicated]. Their servers announce their own
// addresses, so clients reach them without links. Both are nil on any other stage.
type replicated struct {
	sentinels *topology.SentinelSet
	shards    *topology.RedisCluster
}

func (r *replicated) start(ctx context.Context) error {
	var starting errgroup.Group
	starting.Go(func() (err error) {
		r.sentinels, err = topology.StartSentinels(ctx, topology.SentinelConfig{})
		return err
	})
	starting.Go(func() (err error) {
		r.shards, err = topology.StartCluster(ctx)
		return err
	})
	return starting.Wait()
}

func (r *replicated) urls() []string {
	if r.shards == nil {
		return nil
	}
	// The first member may be down when a client starts.
	seeds := r.shards.Addrs()
	return []string{r.sentinels.URL(), "redis://" + seeds[0] + "?tag=" + clusterTag + "&addr=" + seeds[1]}
}

func (r *replicated) close() (err error) {
	if r.sentinels != nil {
		err = r.sentinels.Close()
	}
	if r.shards != nil {
		err = errors.Join(err, r.shards.Close())
	}
	return err
}

func killSentinelMaster(b *blow) error {
	if !b.stage.config.Replicated {
		return errNotReplicated
	}
	master, err := b.stage.replicated.sentinels.Master(b.stage.ctx)
	if err != nil {
		return err
	}
	return b.killMaster(master.Node)
}

func killClusterMaster(b *blow) error {
	if !b.stage.config.Replicated {
		return errNotReplicated
	}
	master, err := b.stage.replicated.shards.Master(b.stage.ctx, clusterTag)
	if err != nil {
		return err
	}
	return b.killMaster(master)
}

func (b *blow) killMaster(master *cluster.Node) error {
	b.master = master
	return master.Kill()
}

// startMaster brings the server back empty, whether or not it has been replaced by now.
func startMaster(b *blow) error { return b.master.Start(b.stage.ctx) }
