package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/link"
)

const (
	// MasterName is the name under which the Sentinels know the master.
	MasterName = "chaos"

	sentinelCount, sentinelQuorum = 3, 2
)

// SentinelConfig describes a [SentinelSet]. The zero value has one replica and no security.
type SentinelConfig struct {
	Replicas int
	// DownAfter is how long a master is silent before it is replaced. The default is
	// a second. A replica is not promoted if it lost the master ten times that long before.
	DownAfter time.Duration
	// Password is that of the servers, and SentinelPassword that of the Sentinels.
	Password, SentinelPassword string
	// Certificate and Key, in PEM, put TLS on every connection. The certificate must be
	// its own authority, and name 127.0.0.1.
	Certificate, Key string
}

// A Member is a server or a Sentinel, on a host of its own.
type Member struct {
	// Node is for faults and for commands that no cut affects. Its address is not for clients.
	Node *cluster.Node
	Host Host
	// Addr is where clients and the other members reach it.
	Addr string
}

// A SentinelSet is a master, its replicas and three Sentinels, on a network that can be cut.
// A server that is restarted is a master until the Sentinels tell it otherwise.
type SentinelSet struct {
	Network
	// Servers begins with the first master.
	Servers, Sentinels []*Member

	config   SentinelConfig
	clusters []*cluster.Cluster
	tlsPorts []*cluster.Port
}

// StartSentinels returns when the Sentinels are ready to fail over. It needs Redis 7.0
// or later, and otherwise returns [cluster.ErrUnavailable].
func StartSentinels(ctx context.Context, config SentinelConfig) (*SentinelSet, error) {
	config.Replicas, config.DownAfter = cmp.Or(config.Replicas, 1), cmp.Or(config.DownAfter, time.Second)
	s := &SentinelSet{links: map[route]*link.Link{}, config: config}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *SentinelSet) start(ctx context.Context) error {
	if err := s.launch(ctx, &s.Servers, 1+s.config.Replicas, s.serverArgs); err != nil {
		if strings.Contains(err.Error(), sourceOption) {
			return fmt.Errorf("%s is %w before Redis 7.0", sourceOption, cluster.ErrUnavailable)
		}
		return err
	}
	var replicas []*cluster.Node
	for _, replica := range s.Servers[1:] {
		if err := replicaOf(ctx, replica.Node, s.Servers[0].Addr); err != nil {
			return err
		}
		replicas = append(replicas, replica.Node)
	}
	// Replication comes first, since a Sentinel asks about it only every 10 s.
	if err := awaitReplicas(ctx, s.Servers[0].Node, replicas...); err != nil {
		return err
	}
	if err := s.launch(ctx, &s.Sentinels, sentinelCount, s.sentinelArgs); err != nil {
		return err
	}
	if err := await(ctx, s.checkSentinels); err != nil {
		return err
	}
	// A busy machine could otherwise cause a failover while the set is starting.
	downAfter := strconv.FormatInt(s.config.DownAfter.Milliseconds(), 10)
	for _, sentinel := range s.Sentinels {
		if err := do(ctx, sentinel.Node, "SENTINEL", "SET", MasterName, "down-after-milliseconds", downAfter); err != nil {
			return err
		}
	}
	return nil
}

// checkSentinels fails unless each Sentinel is in touch with the replicas and the other two.
func (s *SentinelSet) checkSentinels(ctx context.Context) error {
	for _, sentinel := range s.Sentinels {
		for _, kind := range []string{"REPLICAS", "SENTINELS"} {
			known, err := sentinel.Node.Do(ctx, "SENTINEL", kind, MasterName)
			if err != nil {
				return err
			}
			for _, other := range known.Items {
				fields := other.Strings()
				if flags := fields[slices.Index(fields, "flags")+1]; strings.Contains(flags, ",") || slices.Contains(fields, "err") {
					return fmt.Errorf("the Sentinel at %s is not in touch with %q", sentinel.Addr, fields)
				}
			}
		}
	}
	return nil
}

// URL names the set as one node. It has no passwords.
func (s *SentinelSet) URL() string {
	u := url.URL{Scheme: "redis", Host: s.Sentinels[0].Addr, RawQuery: "master_set=" + MasterName}
	if s.config.Certificate != "" {
		u.Scheme = "rediss"
	}
	for _, sentinel := range s.Sentinels[1:] {
		u.RawQuery += "&addr=" + sentinel.Addr
	}
	return u.String()
}

// Master waits until a majority of the Sentinels name the same server, and that is
// not one of former. It returns that server.
func (s *SentinelSet) Master(ctx context.Context, former ...*Member) (master *Member, err error) {
	err = await(ctx, func(ctx context.Context) error {
		votes := map[string]int{} // by port
		for _, sentinel := range s.Sentinels {
			asking, cancel := context.WithTimeout(ctx, time.Second) // It may be frozen.
			if named, err := sentinel.Node.Do(asking, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName); err == nil {
				votes[named.Items[1].Text]++
			}
			cancel()
		}
		for _, server := range s.Servers {
			if votes[portOf(server.Addr)] >= sentinelQuorum && !slices.Contains(former, server) {
				master = server
				return nil
			}
		}
		return fmt.Errorf("the Sentinels name the ports %v", votes)
	})
	return master, err
}

// Failover has the first Sentinel replace a healthy master, and returns the new one. The
// old one goes on as a master for some ten seconds.
func (s *SentinelSet) Failover(ctx context.Context) (*Member, error) {
	old, err := s.Master(ctx)
	if err != nil {
		return nil, err
	}
	// The Sentinel refuses until an earlier failover has given it a replica again.
	if err := await(ctx, func(ctx context.Context) error {
		return do(ctx, s.Sentinels[0].Node, "SENTINEL", "FAILOVER", MasterName)
	}); err != nil {
		return nil, err
	}
	return s.Master(ctx, old)
}

// Close removes every member.
func (s *SentinelSet) Close() (err error) {
	for _, c := range s.clusters {
		err = errors.Join(err, c.Close())
	}
	for _, port := range s.tlsPorts {
		port.Release()
	}
	s.close()
	return err
}
