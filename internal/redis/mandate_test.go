package redis

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/drift"
)

func TestMajorityOfSentinels(t *testing.T) {
	now := drift.Now()
	old, again, promoted := naming{"a:1", 1}, naming{"a:1", 3}, naming{"b:1", 2}
	says := func(sentinel string, n naming, sentinels int, age time.Duration) statement {
		return statement{sentinel: sentinel, naming: n, sentinels: sentinels, asked: now.Add(-age)}
	}
	for name, c := range map[string]struct {
		said   []statement
		listed int
		want   naming
		age    time.Duration
	}{
		"it is as old as its oldest needed voice": {[]statement{says("x", old, 3, 1), says("y", old, 3, 5), says("z", old, 3, 9)}, 3, old, 5},
		"one that has not learnt is outvoted":     {[]statement{says("x", old, 3, 0), says("y", promoted, 3, 1), says("z", promoted, 3, 2)}, 3, promoted, 2},
		"epochs are told apart":                   {said: []statement{says("x", old, 3, 0), says("y", again, 3, 0)}, listed: 3},
		"two addresses are one voice":             {said: []statement{says("x", old, 3, 0), says("x", old, 3, 1)}, listed: 2},
		"the unlisted count":                      {said: []statement{says("x", old, 3, 0)}, listed: 1},
		"the listed count":                        {said: []statement{says("x", old, 1, 0)}, listed: 3},
		"those known to a silent one count":       {said: []statement{says("x", old, 1, 0), {sentinels: 3, err: errClosed}}, listed: 1},
		"half is too few":                         {said: []statement{says("x", old, 4, 0), says("y", old, 4, 0)}, listed: 4},
	} {
		t.Run(name, func(t *testing.T) {
			said := map[string]statement{}
			for i, statement := range c.said {
				said[strconv.Itoa(i)] = statement
			}
			named, since, ok := majority(said, c.listed)
			require.Equal(t, c.want, named)
			if require.Equal(t, c.want != naming{}, ok); ok {
				require.Equal(t, c.age, now.Since(since))
			}
		})
	}
}

func TestSentinelsInAnyOrderAreOneSeat(t *testing.T) {
	for _, url := range []string{"redis://a?master_set=m&addr=b", "rediss://:p@B:26379?addr=a:26379&addr=b&master_set=m&sentinel_password=p+q"} {
		addresses, err := ParseAddresses([]string{url})
		require.NoError(t, err)
		require.Equal(t, "a:26379?master_set=m", addresses[0].Seat())
		require.Len(t, addresses[0].listed(), 2)
	}
}
