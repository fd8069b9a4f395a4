package waitq_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/internal/waitq"
)

// TestTranscripts plays each file in testdata. A line is a command, then "->", and then
// what must follow from it.
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			p := player{t: t}
			for i, line := range strings.Split(string(text), "\n") {
				if command, want, _ := strings.Cut(line, "->"); line != "" && line[0] != '#' {
					require.Equal(t, strings.TrimSpace(want), p.play(strings.Fields(command)), "%s:%d: %s", file, i+1, command)
				}
			}
		})
	}
}

type player struct {
	t       *testing.T
	line    waitq.Line[string]
	permits bool
	waiters map[string]*waitq.Waiter[string]
	pace    waitq.Pace
}

var events = map[string]waitq.Event{"join": waitq.Join, "try": waitq.Try, "refused": waitq.Refused, "granted": waitq.Granted, "leave": waitq.Leave}

func (p *player) play(words []string) string {
	switch verb, args := words[0], words[1:]; verb {
	case "exclusive", "shared", "semaphore":
		p.line, p.permits, p.waiters = waitq.Exclusive[string](), verb == "semaphore", map[string]*waitq.Waiter[string]{}
		if verb == "shared" {
			p.line = waitq.Shared[string]()
		} else if p.permits {
			p.line = waitq.Semaphore[string](p.number(args[0]), p.number(args[1]))
		}
	case "switch":
		p.line.Switch(p.waiters[args[0]], p.number(args[1]))
	case "empty":
		return strconv.FormatBool(p.line.Empty())
	case "waiter", "trier":
		p.pace = waitq.Pace{Tries: verb == "trier"}
	case "at":
		return p.step(args)
	default:
		require.Contains(p.t, events, verb)
		return p.report(events[verb], args)
	}
	return ""
}

// report gives an event to some waiters, of which "r1..r3" are three, and says whose turn comes.
func (p *player) report(event waitq.Event, names []string) string {
	if from, to, ok := strings.Cut(names[0], ".."); ok {
		names = nil
		for i := p.number(from[1:]); i <= p.number(to[1:]); i++ {
			names = append(names, from[:1]+strconv.Itoa(i))
		}
	}
	var turns []*waitq.Waiter[string]
	for _, name := range names {
		if p.waiters[name] == nil {
			p.waiters[name] = &waitq.Waiter[string]{Value: name}
		}
		turns = p.line.Step(event, p.waiters[name], turns)
	}
	if len(turns) > 3 {
		return turns[0].Value + ".." + turns[len(turns)-1].Value
	}
	var asking []string
	for _, w := range turns {
		if asking = append(asking, w.Value); p.permits {
			asking[len(asking)-1] += fmt.Sprint("@", w.Permit())
		}
	}
	return strings.Join(asking, " ")
}

// step shows the pace a refusal, on a link with a round trip of 8 ms.
func (p *player) step(args []string) string {
	r := waitq.Refusal{Left: time.Hour, RoundTrip: 8 * time.Millisecond}
	for _, arg := range args[1:] {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "parts":
			r.Parts = p.number(value)
		case "messages":
			r.Messages = p.number(value)
		case "left":
			r.Left = p.duration(value)
		case "straggler":
			r.Straggler = p.duration(value)
		case "blocker":
			r.Blocker = value
		default:
			*map[string]*bool{"hinted": &r.Hinted, "moves": &r.Moves, "behind": &r.Behind, "polls": &r.Polls}[name] = true
		}
	}
	action, until := p.pace.Step(p.duration(args[0]), r)
	if action == waitq.Wait {
		return "wait until " + until.String()
	}
	p.pace.Begin()
	return map[waitq.Action]string{waitq.Refresh: "refresh", waitq.Retry: "retry", waitq.GiveUp: "give up"}[action]
}

func (p *player) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(p.t, err)
	return n
}

func (p *player) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	require.NoError(p.t, err)
	return d
}
