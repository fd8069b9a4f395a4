package kubernetes_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
)

const (
	patience = 2 * time.Minute
	password = "a secret"
	exitLost = 75
	jobTTL   = 6 * time.Second
)

// docker also works in cleanups.
func docker(args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if output, err := exec.CommandContext(ctx, "docker", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("docker %s: %w: %s", args[0], err, output)
	}
	return nil
}

func freshName() string { return "quorumlock-test-" + strings.ToLower(rand.Text()[:8]) }

// buildImage follows the README.
func buildImage(t *testing.T) string {
	t.Helper()
	dir, image := t.TempDir(), freshName()
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", dir, "./cmd/redlock")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, docker("build", "--build-arg", "REDIS_IMAGE="+cluster.Image(), "-t", image, "-f", folder+"Dockerfile", dir))
	t.Cleanup(func() { assert.NoError(t, docker("rmi", image)) })
	return image
}

// A statefulSet does with containers what Kubernetes does with the manifest's pods.
type statefulSet struct {
	*testing.T
	manifest
	container      core.Container
	image, network string
	guard          string
}

func (s *statefulSet) pod(ordinal int32) string { return fmt.Sprintf("%s-%d", s.network, ordinal) }

// runArgs start a container with the pod's user and environment.
func (s *statefulSet) runArgs(name string) []string {
	args := []string{"run", "--name", name, "--network", s.network, "--cap-drop", "ALL", "--user", fmt.Sprint(*s.container.SecurityContext.RunAsUser)}
	for _, variable := range s.container.Env {
		switch {
		case variable.ValueFrom != nil:
			variable.Value = password
		case variable.Name == "REDLOCK_RESTART_GUARD":
			variable.Value = s.guard
		}
		args = append(args, "--env", variable.Name+"="+variable.Value)
	}
	return args
}

func (s *statefulSet) create(ordinal int32) {
	command := slices.Clone(s.container.Command)
	for i := range command {
		command[i] = strings.ReplaceAll(command[i], "$(REDLOCK_PASSWORD)", password)
	}
	require.NoError(s, docker(slices.Concat(s.runArgs(s.pod(ordinal)),
		[]string{"--detach", "--network-alias", s.hostName(ordinal), "--entrypoint", command[0], s.image}, command[1:])...))
}

func (s *statefulSet) awaitSuccess(ordinal int32, command ...string) {
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		require.NoError(c, docker(append([]string{"exec", s.pod(ordinal)}, command...)...))
	}, patience, 100*time.Millisecond)
}

// rollOut replaces every pod while a job holds a lock, and returns the job's exit code.
// The pods are started with first, and replaced with probe, as their sign of readiness.
func (s *statefulSet) rollOut(first, probe []string) int {
	replicas, jobName := *s.nodes.Spec.Replicas, s.network+"-job"
	require.NoError(s, docker("network", "create", "--internal", s.network))
	s.Cleanup(func() {
		for ordinal := range replicas {
			assert.NoError(s, docker("rm", "--force", "--volumes", s.pod(ordinal)))
		}
		assert.NoError(s, docker("rm", "--force", "--volumes", jobName))
		assert.NoError(s, docker("network", "rm", s.network))
	})
	for ordinal := range replicas {
		s.create(ordinal)
	}
	for ordinal := range replicas {
		s.awaitSuccess(ordinal, first...)
	}

	job := exec.CommandContext(s.Context(), "docker", append(s.runArgs(jobName), "--interactive", "--entrypoint", "redlock", s.image,
		"run", "--ttl", jobTTL.String(), "job", "-c", "echo ready; read end; exit 0")...)
	job.Stderr = s.Output()
	stdin, _ := job.StdinPipe()
	stdout, _ := job.StdoutPipe()
	require.NoError(s, job.Start())
	defer time.AfterFunc(patience, func() { _ = job.Process.Kill() }).Stop()
	_, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(s, err)

	for ordinal := replicas - 1; ordinal >= 0; ordinal-- {
		require.NoError(s, docker("rm", "--force", "--volumes", s.pod(ordinal)))
		s.create(ordinal)
		s.awaitSuccess(ordinal, probe...)
	}
	time.Sleep(jobTTL)                 // A lease that no majority renews stays valid for this long.
	_, _ = io.WriteString(stdin, "\n") // The job may have been stopped.
	_ = job.Wait()
	return job.ProcessState.ExitCode()
}

func TestARolloutKeepsALeaseOnlyIfItWaitsForVotes(t *testing.T) {
	chaostest.Need(t, chaostest.Docker)
	m, _ := load(t)
	image, container := buildImage(t), m.nodes.Spec.Template.Spec.Containers[0]
	probe := container.ReadinessProbe.Exec.Command // It also gets new nodes to vote, without init.
	for name, c := range map[string]struct {
		first, probe []string
		guard        string
		code         int
	}{
		"the manifest's probe": {probe, probe, "5s", 0},
		"PING alone":           {[]string{"redlock", "init"}, []string{"redis-cli", "ping"}, "5m", exitLost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &statefulSet{T: t, manifest: m, container: container, image: image, network: freshName(), guard: c.guard}
			require.Equal(t, c.code, s.rollOut(c.first, c.probe))
		})
	}
}
