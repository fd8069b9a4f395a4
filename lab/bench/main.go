// Command bench measures Quorumlock against its peers, and prints a Markdown table.
// Whether each target was met goes to standard error.
//
// It starts throw-away Redis nodes on loopback, which share the machine with the
// clients. Each run gets emptied nodes, new clients and a warm-up. Quorumlock has
// its default settings, so tokens and the restart guard are on. Throughout every run,
// the peer's too, one more Quorumlock client waits for a name that is never freed.
//
// For each row, every peer set-up first runs a short heat, and the best three a longer
// one. The best for each targeted figure then takes turns with Quorumlock, in
// alternating order, and the table has the medians of those rounds. The set-ups of redsync are its
// drivers, with and without fail-fast, and on contended rows with its default and
// with 1-10 ms retry delays. Peers get a connection for each goroutine or tuned
// pipelining, unlimited tries, and timeouts that load does not reach. Locks that
// redsync keeps are extended by a goroutine each, as often as Quorumlock renews.
//
// Only work that succeeds counts. Failed calls, overlapping holders and lost locks
// are counted as errors, and one of Quorumlock's fails the command. A wait that the
// end of a run cuts short counts with the length it had. CPU and memory (live heap
// and stacks) are those of the client process. A slow link is a proxy in another
// process, which delays each request by the stated round-trip time and jitter. The
// largest rows need 11,000 open files.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"
)

// settings are the command line.
type settings struct {
	rows, contenders       regexp.Regexp
	rounds                 int
	duration               time.Duration
	trial, verbose         bool
	cpuProfile, memProfile string
}

func main() {
	log.SetFlags(0)
	serveProxy()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := measureAll(ctx, parseFlags(os.Args[1:]), os.Stdout, os.Stderr)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags(args []string) *settings {
	var ids []string
	for _, row := range allRows() {
		ids = append(ids, row.id)
	}
	var s settings
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	everything := regexp.MustCompile("")
	flags.TextVar(&s.rows, "rows", everything, "`regexp` for the rows to run:\n"+strings.Join(ids, "\n"))
	flags.TextVar(&s.contenders, "contenders", everything, "`regexp` for the contenders to run, such as ^quorumlock or rueidis")
	flags.IntVar(&s.rounds, "rounds", 0, "runs of each contender, in place of each row's own")
	flags.DurationVar(&s.duration, "duration", 0, "length of a run, in place of each row's own")
	flags.BoolVar(&s.trial, "trial", true, "choose the peer set-up in a trial; if false, all of them run every round")
	flags.BoolVar(&s.verbose, "v", false, "log every run")
	flags.StringVar(&s.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`")
	flags.StringVar(&s.memProfile, "memprofile", "", "write a profile of the heap at its largest to this `file`")
	_ = flags.Parse(args) // exits on an error
	return &s
}

func measureAll(ctx context.Context, s *settings, out, verdicts io.Writer) error {
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !s.rows.MatchString(r.id) })
	switch {
	case len(rows) == 0:
		return fmt.Errorf("no row matches %q; -help lists them", &s.rows)
	case s.rounds < 0 || s.duration < 0:
		return errors.New("-rounds and -duration cannot be negative")
	}
	if s.cpuProfile != "" {
		file, err := os.Create(s.cpuProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	table, err := startTable(ctx, out)
	if err != nil {
		return err
	}
	if s.duration > 0 {
		table.note(fmt.Sprintf("Every run took %v, whatever its row says.", s.duration))
	}
	referee := referee{settings: s, memory: &memoryGauge{profile: s.memProfile}}
	judge := judge{ours: map[string]*entrant{}}
	defer judge.print(verdicts)
	for _, row := range rows {
		outcome, err := referee.match(ctx, row)
		switch {
		case errors.Is(err, errNoEtcd):
			table.note(fmt.Sprintf("Row %s is left out: %v.", row.id, err))
		case err != nil:
			return fmt.Errorf("row %s: %w", row.id, err)
		default:
			table.add(row, outcome)
			judge.add(row, outcome)
		}
	}
	return table.finish()
}
