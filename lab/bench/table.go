package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// A table prints each row as it is finished, and its notes at the end.
type table struct {
	out    io.Writer
	notes  []string
	failed error // what Quorumlock got wrong
}

func startTable(ctx context.Context, out io.Writer) (*table, error) {
	server, err := serverVersion(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(out, "%s, %d cores, %s/%s. %s, %s%s.\n\n",
		processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, server, runtime.Version(), peerVersions())
	t := &table{out: out}
	t.line("Work", "Figure", "Quorumlock", "Best peer", "Ratio", "Peer", "Errors, ours / peer's", "Rounds")
	t.line("---", "---", "--:", "--:", "--:", "---", "--:", "--:")
	return t, nil
}

func (t *table) add(row row, o outcome) {
	if o.ours == nil && len(o.peers) == 0 {
		return
	}
	title, rounds := row.title, fmt.Sprint(o.rounds)
	for _, f := range row.figures {
		peer := best(o.peers, f.metric)
		ourValue, ourErrors := cells(o.ours, f.metric)
		peerValue, peerErrors := cells(peer, f.metric)
		var ratio, peerName string
		var theirs float64
		if peer != nil {
			peerName, theirs = peer.name, peer.median(f.metric)
		}
		if o.ours != nil && theirs > 0 {
			ratio = fmt.Sprintf("%.2fx", o.ours.median(f.metric)/theirs)
		}
		t.line(title, f.metric.name, ourValue, peerValue, ratio, peerName, ourErrors+" / "+peerErrors, rounds)
		title, rounds = "", ""
	}
	t.note(row.note)
	if o.etcdVersion != "" {
		t.note("The etcd server is version " + o.etcdVersion + ".")
	}
	for _, peer := range o.peers {
		if peer.faults.first != nil {
			t.note(fmt.Sprintf("The first error of %s on row %s: %q.", peer.name, row.id, peer.faults.first))
		}
	}
	if o.ours != nil && o.ours.faults.first != nil {
		t.failed = errors.Join(t.failed, fmt.Errorf("row %s: %d errors, the first: %w", row.id, o.ours.faults.count, o.ours.faults.first))
	}
}

func cells(e *entrant, m metric) (value, errorCount string) {
	if e == nil {
		return "-", "-"
	}
	return rounded(e.median(m)), fmt.Sprint(e.faults.count)
}

func (t *table) line(cells ...string) {
	fmt.Fprintln(t.out, "|", strings.Join(cells, " | "), "|")
}

func (t *table) note(text string) {
	if text != "" && !slices.Contains(t.notes, text) {
		t.notes = append(t.notes, text)
	}
}

// finish prints the notes, and returns Quorumlock's errors.
func (t *table) finish() error {
	fmt.Fprintln(t.out, "\nThe ratio is Quorumlock's median over the peer's.")
	for _, note := range t.notes {
		fmt.Fprintln(t.out, note)
	}
	return t.failed
}

func (r readings) String() string {
	var parts []string
	for m, value := range r {
		parts = append(parts, m.name+" "+rounded(value))
	}
	slices.Sort(parts)
	return strings.Join(parts, "; ")
}

// rounded keeps three digits, which is more than a run repeats.
func rounded(value float64) string {
	return message.NewPrinter(language.English).Sprint(number.Decimal(value, number.Precision(3)))
}

func serverVersion(ctx context.Context) (string, error) {
	s, err := openSite(ctx, layout{nodes: 1})
	if err != nil {
		return "", err
	}
	defer s.close()
	info, err := s.cluster.Nodes[0].Info(ctx, "server")
	return cmp.Or(info["server_name"], "redis") + " " + cmp.Or(info["valkey_version"], info["redis_version"]), err
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		return string(model[1])
	}
	return "Unknown processor"
}

func peerVersions() (list string) {
	peers := regexp.MustCompile(`redsync|go-redis|rueidis$|etcd/client/v3`)
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name := peers.FindString(module.Path); name != "" {
				list += ", " + strings.TrimSuffix(name, "/v3") + " " + module.Version
			}
		}
	}
	return list
}
