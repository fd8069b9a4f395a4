package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/quorumlock/quorumlock/chaos/cluster"
)

const (
	etcdMembers   = 3
	etcdStartTime = 30 * time.Second
	etcdNote      = "etcd replicates each grant by consensus and keeps it across restarts, which is a stronger guarantee. " +
		"Here it runs without fsync, as the Redis nodes persist nothing, and its clients talk to the leader."
)

var errNoEtcd = errors.New("etcd is not on PATH")

var etcdMutex = contender{"etcd mutex", openEtcd}

// startEtcd adds a cluster to the site, and waits for its leader.
func (s *site) startEtcd(ctx context.Context) error {
	binary, err := exec.LookPath("etcd")
	if err != nil {
		return errNoEtcd
	}
	dir, err := os.MkdirTemp("", "bench-etcd-")
	if err != nil {
		return err
	}
	s.onClose(func() { _ = os.RemoveAll(dir) })
	urls := make([]string, 2*etcdMembers)
	for i := range urls {
		port, err := cluster.ReservePort()
		if err != nil {
			return err
		}
		s.onClose(port.Release)
		urls[i] = "http://" + port.Addr()
	}
	clientURLs, peerURLs := urls[:etcdMembers], urls[etcdMembers:]
	var members []string
	for i, url := range peerURLs {
		members = append(members, strconv.Itoa(i)+"="+url)
	}
	for i := range etcdMembers {
		name := strconv.Itoa(i)
		member := exec.Command(binary, "--name", name, "--data-dir", filepath.Join(dir, name), "--unsafe-no-fsync",
			"--listen-client-urls", clientURLs[i], "--advertise-client-urls", clientURLs[i],
			"--listen-peer-urls", peerURLs[i], "--initial-advertise-peer-urls", peerURLs[i],
			"--initial-cluster", strings.Join(members, ","))
		if err := member.Start(); err != nil {
			return err
		}
		s.onClose(func() { _, _ = member.Process.Kill(), member.Wait() })
	}
	return s.findEtcdLeader(ctx, clientURLs)
}

func (s *site) findEtcdLeader(ctx context.Context, urls []string) error {
	ctx, cancel := context.WithTimeout(ctx, etcdStartTime)
	defer cancel()
	c, err := dialEtcd(urls...)
	if err != nil {
		return err
	}
	defer c.Close()
	leader, err := backoff.Retry(ctx, func() (string, error) {
		for _, url := range urls {
			if status, err := c.Status(ctx, url); err == nil && status.Leader == status.Header.MemberId {
				s.etcdVersion = status.Version
				return url, nil
			}
		}
		return "", errors.New("no leader")
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)))
	if err != nil {
		return fmt.Errorf("wait for etcd to elect a leader: %w", err)
	}
	s.etcdLeader = leader
	return nil
}

func dialEtcd(urls ...string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: urls, Logger: zap.NewNop()})
}

// An etcdClient has a session ready for each goroutine, since mutexes that share
// one do not exclude each other.
type etcdClient struct {
	etcd     *clientv3.Client
	sessions chan *concurrency.Session
}

func openEtcd(ctx context.Context, s *site, n needs) (client, error) {
	etcd, err := dialEtcd(s.etcdLeader)
	if err != nil {
		return nil, err
	}
	c := etcdClient{etcd, make(chan *concurrency.Session, n.goroutines)}
	for range n.goroutines {
		session, err := concurrency.NewSession(etcd, concurrency.WithContext(ctx))
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.sessions <- session
	}
	return c, nil
}

func (c etcdClient) Lock(ctx context.Context, name string) (held, error) {
	session := <-c.sessions
	mutex := concurrency.NewMutex(session, name)
	if err := mutex.Lock(ctx); err != nil {
		c.sessions <- session
		return nil, err
	}
	return unlockFunc(func(ctx context.Context) error {
		defer func() { c.sessions <- session }()
		return mutex.Unlock(ctx)
	}), nil
}

func (c etcdClient) Close() (err error) {
	for len(c.sessions) > 0 {
		err = errors.Join(err, (<-c.sessions).Close())
	}
	return errors.Join(err, c.etcd.Close())
}
