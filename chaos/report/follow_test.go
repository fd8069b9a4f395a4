package report_test

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/report"
	"github.com/quorumlock/quorumlock/chaos/scenario"
)

func TestAFailoverIsToldAsItHappensAndThenDrawn(t *testing.T) {
	chaostest.Need(t, chaostest.Redis)
	failover, _ := scenario.Options{}.Named("failover")
	screen, terminal := io.Pipe()
	followed, finish := report.Follow(terminal, failover)
	played := make(chan scenario.Outcome, 1)
	go func() {
		played <- followed.Play(t.Context(), nil)
		finish()
		terminal.Close()
	}()

	reader := bufio.NewReader(screen)
	_, err := reader.ReadString('\n')
	require.NoError(t, err)
	require.Empty(t, played, "the first event comes before the end")
	events, err := io.ReadAll(reader)
	require.NoError(t, err)
	require.Regexp(t, `(?s)FAULT kill: master\n.*the replica is promoted to master\n.*A writes 99\n`, string(events))

	var page strings.Builder
	require.NoError(t, report.HTML(&page, []scenario.Outcome{<-played}))
	for _, mechanism := range []string{
		"master stores A&#39;s key", "replica stores B&#39;s key", ": promoted", ": names replica", // the plain lock
		"node 4 stores A&#39;s key", "</svg>renewal<", ">token ", // the quorum lock
	} {
		require.Contains(t, page.String(), mechanism)
	}
	require.NotContains(t, page.String(), "replica stores A")
	require.NotContains(t, page.String(), "killed from outside")
}
