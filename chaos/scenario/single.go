package scenario

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

const singleRetry = 20 * time.Millisecond

var (
	deleteIfOurs = rueidis.NewLuaScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])`)
	errExpired   = errors.New("the lease has expired")
)

// single is the driver of SingleDriver. It is correct for as long as its master lives.
type single struct {
	target chaos.Target
	nodes  []rueidis.Client
}

func connectSingle(target chaos.Target) (chaos.Lock, error) {
	s := single{target: target}
	for _, addr := range target.Nodes {
		client, err := rueidis.NewClient(rueidis.ClientOption{
			InitAddress: []string{addr}, ForceSingleClient: true, DisableCache: true, DisableRetry: true,
		})
		if client == nil { // with a node that is down, it comes with an error but works later
			return nil, err
		}
		s.nodes = append(s.nodes, client)
	}
	return s.lock, nil
}

func (s single) lock(ctx context.Context, request chaos.Request, work func(chaos.Lease)) error {
	name, owner := request.Names[0], fmt.Sprintf("single:%d:%s", os.Getpid(), rand.Text())
	for {
		until := time.Now().Add(s.target.TTL)
		master, err := s.master(ctx)
		if err == nil {
			err = master.Do(ctx, master.B().Set().Key(name).Value(owner).Nx().Px(s.target.TTL).Build()).Error()
		}
		if err == nil {
			work(singleLease{until})
			return deleteIfOurs.Exec(context.WithoutCancel(ctx), master, []string{name}, []string{owner}).Error()
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(singleRetry):
		}
	}
}

func (s single) master(ctx context.Context) (rueidis.Client, error) {
	if s.target.MasterName == "" {
		return s.nodes[0], nil
	}
	sentinel := s.nodes[cluster.Sentinel]
	addr, err := sentinel.Do(ctx, sentinel.B().SentinelGetMasterAddrByName().Master(s.target.MasterName).Build()).AsStrSlice()
	if err != nil {
		return nil, err
	}
	i := slices.Index(s.target.Nodes, net.JoinHostPort(addr[0], addr[1]))
	if i < 0 {
		return nil, fmt.Errorf("the Sentinel names an unknown master, %v", addr)
	}
	return s.nodes[i], nil
}

type singleLease struct{ until time.Time }

func (singleLease) Token() int64       { return 0 }
func (l singleLease) Until() time.Time { return l.until }

func (l singleLease) Err() error {
	if time.Now().Before(l.until) {
		return nil
	}
	return errExpired
}
