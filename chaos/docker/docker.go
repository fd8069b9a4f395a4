// Package docker runs the nodes of package cluster in containers. It is a
// package of its own so that only its importers depend on dockertest.
package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ory/dockertest/v3"
	engine "github.com/ory/dockertest/v3/docker"

	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/internal/proc"
)

// Label marks every container of this package. Its value is the id of the
// process that started it.
const Label = "redlock-chaos"

// Backend is a [cluster.Backend] that gives each run of a server a new container.
type Backend struct {
	pool            *dockertest.Pool
	repository, tag string
}

// New connects to the Docker daemon of this machine, and pulls [cluster.Image]
// unless it is there.
func New(ctx context.Context) (*Backend, error) {
	pool, err := dockertest.NewPool("")
	if err == nil {
		err = pool.Client.PingWithContext(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the Docker daemon is %w: start it, or set DOCKER_HOST: %w", cluster.ErrUnavailable, err)
	}
	image := cluster.Image()
	repository, tag := engine.ParseRepositoryTag(image)
	b := &Backend{pool: pool, repository: repository, tag: cmp.Or(tag, "latest")}
	if _, err := pool.Client.InspectImage(image); err == nil {
		return b, nil
	}
	pull := engine.PullImageOptions{Repository: b.repository, Tag: b.tag, Context: ctx}
	if err := pool.Client.PullImage(pull, engine.AuthConfiguration{}); err != nil {
		return nil, fmt.Errorf("the image %s is %w: run `make image` and set REDIS_IMAGE: %w", image, cluster.ErrUnavailable, err)
	}
	return b, nil
}

// Launch implements [cluster.Backend].
func (b *Backend) Launch(spec cluster.Spec) (cluster.Server, error) {
	c := &container{client: b.pool.Client, name: Label + "-" + strings.ToLower(rand.Text())}
	var err error
	if c.dismiss, err = proc.IfOrphaned("docker", "rm", "--force", "--volumes", c.name); err != nil {
		return nil, err
	}
	mounts := []string{spec.Dir + ":" + spec.Dir}
	for _, file := range spec.Files {
		mounts = append(mounts, file+":"+file+":ro")
	}
	port := strconv.Itoa(spec.Port)
	resource, err := b.pool.RunWithOptions(&dockertest.RunOptions{
		Name:       c.name,
		Repository: b.repository,
		Tag:        b.tag,
		Labels:     map[string]string{Label: strconv.Itoa(os.Getpid())},
		User:       fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), // so that we can remove its files
		Entrypoint: []string{"redis-server"},
		Cmd:        slices.Concat(spec.Args, []string{"--bind", "0.0.0.0", "--protected-mode", "no"}),
		Env:        spec.Env,
		Mounts:     mounts,
		// A port of Docker's choosing would change with each restart.
		ExposedPorts: []string{port + "/tcp"},
		PortBindings: map[engine.Port][]engine.PortBinding{engine.Port(port + "/tcp"): {{HostIP: "127.0.0.1", HostPort: port}}},
	}, func(host *engine.HostConfig) { host.PublishAllPorts = false })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a container: %w", err), c.Kill()) // it may exist all the same
	}
	c.pid = resource.Container.State.Pid
	c.host = resource.Container.NetworkSettings.Networks["bridge"].IPAddress
	return c, nil
}

type container struct {
	client  *engine.Client
	name    string
	host    string
	pid     int
	dismiss func()
}

func (c *container) Kill() error {
	defer c.dismiss()
	err := c.client.RemoveContainer(engine.RemoveContainerOptions{ID: c.name, Force: true, RemoveVolumes: true})
	if _, gone := errors.AsType[*engine.NoSuchContainer](err); gone {
		return nil
	}
	return err
}

func (c *container) Freeze() error {
	if c.state().Paused {
		return nil
	}
	return c.client.PauseContainer(c.name)
}

func (c *container) Thaw() error {
	if !c.state().Paused {
		return nil
	}
	return c.client.UnpauseContainer(c.name)
}

func (c *container) Running() bool    { return c.state().Running }
func (c *container) Pid() int         { return c.pid }
func (c *container) PeerHost() string { return c.host }

func (c *container) state() engine.State {
	inspected, err := c.client.InspectContainer(c.name)
	if err != nil {
		return engine.State{}
	}
	return inspected.State
}

func (c *container) Output() string {
	var text strings.Builder
	// Only ever decorates another error.
	_ = c.client.Logs(engine.LogsOptions{Container: c.name, OutputStream: &text, ErrorStream: &text, Stdout: true, Stderr: true})
	return text.String()
}
