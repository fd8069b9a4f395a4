package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// FindFaketime returns the path of libfaketime, which [Config.FakeClock] needs, once
// it has seen the local server run under it.
func FindFaketime(ctx context.Context) (string, error) {
	trial, err := Start(ctx, 1, Config{FakeClock: true})
	if err != nil {
		return "", err
	}
	if err := errors.Join(trial.Nodes[0].StepClock(ctx, time.Minute), trial.Close()); err != nil {
		return "", err
	}
	return faketimeLibrary()
}

// errFaketimeCrash explains Redis 8 and Valkey 8, which mix calls to jemalloc with
// the malloc that newFakeClock has to bind to libc.
var errFaketimeCrash = fmt.Errorf("stepping a clock is %w: this server does not start under libfaketime; name a Redis 7.0 in REDIS_SERVER", ErrUnavailable)

func faketimeLibrary() (string, error) {
	for _, dir := range []string{"/usr/lib/*", "/usr/lib", "/usr/lib64", "/usr/local/lib"} {
		if paths, _ := filepath.Glob(dir + "/faketime/libfaketime.so.1"); len(paths) > 0 {
			return paths[0], nil
		}
	}
	return "", fmt.Errorf("libfaketime is %w: on Linux, install it with `apt-get install libfaketime` or `dnf install libfaketime`", ErrUnavailable)
}

// fakeClock is an offset in a file, which libfaketime reads on every call.
type fakeClock struct {
	file   string
	offset time.Duration
}

// newFakeClock makes the server of spec follow the returned clock.
func newFakeClock(spec *Spec) (*fakeClock, error) {
	library, err := faketimeLibrary()
	if err != nil {
		return nil, err
	}
	clock := &fakeClock{file: filepath.Join(spec.Dir, "clock")}
	spec.Files = append(spec.Files, library)
	spec.Env = append(spec.Env,
		// With libc listed, malloc binds to it; jemalloc would deadlock with libfaketime at start.
		"LD_PRELOAD="+library+" libc.so.6",
		"FAKETIME_TIMESTAMP_FILE="+clock.file,
		"FAKETIME_NO_CACHE=1",
		"FAKETIME_DONT_FAKE_MONOTONIC=1")
	return clock, clock.step(0)
}

func (c *fakeClock) step(by time.Duration) error {
	c.offset += by
	if err := os.WriteFile(c.file+".new", fmt.Appendf(nil, "%+.6f\n", c.offset.Seconds()), 0o600); err != nil {
		return err
	}
	return os.Rename(c.file+".new", c.file)
}

// StepClock moves the wall clock of a running node, forward or back, and checks
// that the node has followed. Steps add up, and outlast a restart. It needs
// [Config.FakeClock].
func (n *Node) StepClock(ctx context.Context, by time.Duration) error {
	return n.whileUp(func(Server) error {
		if n.clock == nil {
			return fmt.Errorf("%s was started without FakeClock", n)
		}
		if err := n.clock.step(by); err != nil {
			return err
		}
		earliest := time.Now().Add(n.clock.offset - time.Millisecond)
		reply, err := n.Do(ctx, "TIME")
		if err != nil {
			return err
		}
		latest := time.Now().Add(n.clock.offset + time.Millisecond)
		if now := time.Unix(reply.Items[0].Int, reply.Items[1].Int*1000); now.Before(earliest) || now.After(latest) {
			return fmt.Errorf("stepping a clock is %w: %s ignores libfaketime", ErrUnavailable, n)
		}
		return nil
	})
}
