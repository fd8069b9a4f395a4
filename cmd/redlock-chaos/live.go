package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/live"
	"github.com/quorumlock/quorumlock/chaos/scenario"
	"github.com/quorumlock/quorumlock/cmd/internal/cli"
)

const (
	liveReport = "chaos-live.html"
	minLiveTTL = time.Second
	maxLiveTTL = time.Minute
)

func (a *app) liveCommand() *cobra.Command {
	var address string
	ttl := cli.Duration{Duration: live.DefaultTTL}
	cmd := &cobra.Command{
		Use: "live", Short: "Serve a page on which to break real nodes, by hand or in guided tours", Args: cobra.NoArgs,
		Long:    "Serve a page on which to break real nodes, by hand or in guided tours.\nCtrl-C ends it, and saves the report as " + liveReport + " unless --report names another file.",
		Example: "  redlock-chaos live --listen 8080",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if ttl.Duration < minLiveTTL || ttl.Duration > maxLiveTTL {
				return fmt.Errorf("--ttl must be from %v to %v", minLiveTTL, maxLiveTTL)
			}
			listener, err := live.Listen(address)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			defer listener.Close()
			return a.live(cmd.Context(), listener, ttl.Duration)
		},
	}
	cmd.Flags().StringVar(&address, "listen", "", "a loopback `address` or a port (default 127.0.0.1:7379, or a free port)")
	cmd.Flags().Var(&ttl, "ttl", "the TTL of the locks")
	return cmd
}

func (a *app) live(ctx context.Context, listener net.Listener, ttl time.Duration) error {
	if a.report == "" {
		a.report = liveReport
	}
	if err := a.checkOutputPaths(); err != nil {
		return err
	}
	backend, err := a.openBackend(ctx)
	if err != nil && !errors.Is(err, cluster.ErrUnavailable) {
		return err
	}
	var outcomes []scenario.Outcome
	if err == nil {
		outcomes, err = a.serve(ctx, listener, live.Config{Backend: backend, TTL: ttl})
	}
	if outcomes != nil {
		err = errors.Join(err, a.publish(saved{Scenarios: outcomes}, a.stderr))
	}
	switch {
	case errors.Is(err, cluster.ErrUnavailable):
		a.code = exitNotRun
	case err != nil:
		a.code = exitFailed
	}
	return err
}

// serve runs the playground until ctx ends.
func (a *app) serve(ctx context.Context, listener net.Listener, config live.Config) ([]scenario.Outcome, error) {
	playground, err := live.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: playground.Handler(), ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	fmt.Fprintf(a.stdout, "The playground is at http://%s/\nPress Ctrl-C to end it.\n", listener.Addr())
	if err = server.Serve(listener); errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	return playground.Close(), err
}
