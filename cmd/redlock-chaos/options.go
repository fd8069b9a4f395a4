package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/quorumlock/quorumlock/chaos"
	"github.com/quorumlock/quorumlock/chaos/scenario"
	"github.com/quorumlock/quorumlock/cmd/internal/cli"
)

// optionFlags are the flags that vary a run, a soak and an audit alike.
type optionFlags struct {
	set            *pflag.FlagSet
	ttl, duration  cli.Duration
	nodes          int
	pauses, faults []string
	seed           uint64
}

func addOptionFlags(set *pflag.FlagSet, soakLength time.Duration) *optionFlags {
	f := &optionFlags{set: set, duration: cli.Duration{Duration: soakLength}}
	set.Var(&f.ttl, "ttl", "the TTL of the locks (default 1s; a soak draws 600ms or 1s)")
	set.IntVar(&f.nodes, "nodes", 0, "the `number` of nodes of a quorum lock (default 5; a soak draws 3 to 5)")
	set.StringArrayVar(&f.pauses, "pause", nil, "how long a holder is paused: one `duration`, or several with commas")
	set.StringArrayVar(&f.faults, "faults", nil, "only these `kinds` of fault: "+join(scenario.SoakFaults(), ", "))
	set.Uint64Var(&f.seed, "seed", 0, "the seed of the soak's faults (default random)")
	set.Var(&f.duration, "duration", "how long the soak's faults strike")
	return f
}

// soak returns the soak that the flags describe, whose options are also those of the scenarios.
func (f *optionFlags) soak() (scenario.Soak, error) {
	soak := scenario.Soak{TTL: f.ttl.Duration, Nodes: f.nodes, Seed: f.seed, Duration: f.duration.Duration}
	if !f.set.Changed("seed") {
		soak.Seed = rand.Uint64N(1_000_000_000)
	}
	switch {
	case soak.Duration < scenario.MinSoak:
		return soak, fmt.Errorf("--duration must be at least %v, or too little happens for a verdict", scenario.MinSoak)
	case f.set.Changed("ttl") && soak.TTL == 0:
		return soak, fmt.Errorf("--ttl must be from %v to %v", scenario.MinTTL, scenario.MaxTTL)
	case f.set.Changed("nodes") && soak.Nodes == 0:
		return soak, fmt.Errorf("--nodes must be from %d to %d", scenario.MinNodes, scenario.MaxNodes)
	case f.set.Changed("faults") && len(words(f.faults)) == 0:
		return soak, fmt.Errorf("--faults names no fault; choose from %s", join(scenario.SoakFaults(), ", "))
	}
	for text := range strings.SplitSeq(strings.Join(f.pauses, ","), ",") {
		if strings.TrimSpace(text) == "" {
			continue
		}
		var pause cli.Duration
		if err := pause.Set(text); err != nil {
			return soak, fmt.Errorf("--pause %q: %w", text, err)
		}
		soak.Pauses = append(soak.Pauses, pause.Duration)
	}
	for _, word := range words(f.faults) {
		kind := chaos.FaultKind(word)
		if s, ok := soak.Named(word); ok && s.Fault != "" { // A scenario's name stands for its fault.
			kind = s.Fault
		}
		if !slices.Contains(soak.Faults, kind) {
			soak.Faults = append(soak.Faults, kind)
		}
	}
	return soak, soak.Validate()
}

// optionArgs returns the flags that give these options again, each with a space before it.
func (a *app) optionArgs(o scenario.Options) (args string) {
	if o.TTL != 0 {
		args += fmt.Sprint(" --ttl ", o.TTL)
	}
	if o.Nodes != 0 {
		args += fmt.Sprint(" --nodes ", o.Nodes)
	}
	if len(o.Pauses) > 0 {
		args += " --pause " + join(o.Pauses, ",")
	}
	if len(o.Faults) > 0 {
		args += " --faults " + join(o.Faults, ",")
	}
	if slices.Contains(words([]string{a.backend}), "docker") {
		args += " --backend docker"
	}
	return args
}

// words splits names as people type them: with commas or spaces, in any case, with _ for -.
func words(args []string) []string {
	return strings.Fields(strings.NewReplacer(",", " ", "_", "-").Replace(strings.ToLower(strings.Join(args, " "))))
}

func join[T chaos.FaultKind | time.Duration](items []T, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, separator)
}
