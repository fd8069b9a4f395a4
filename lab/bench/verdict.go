package main

import (
	"fmt"
	"io"
)

// A judge holds rows to their targets. Its verdicts are for contributors, so they stay
// out of the table, which is for the manual.
type judge struct {
	ours     map[string]*entrant // by row
	verdicts []string
}

// add passes over a target whose other side the command line has left out.
func (j *judge) add(row row, o outcome) {
	if o.ours == nil {
		return
	}
	j.ours[row.id] = o.ours
	for _, f := range row.figures {
		value := o.ours.median(f.metric)
		other, otherName := j.ours[f.row], f.row
		if f.basis == againstPeer {
			other, otherName = best(o.peers, f.metric), "the peer"
		}
		switch {
		case f.basis == absolute:
			j.rule(f.metric.reaches(value, f.bar), row, f, rounded(value))
		case other != nil:
			times := f.metric.advantage(value, other.median(f.metric))
			j.rule(times >= f.bar, row, f, fmt.Sprintf("%.2f times as good as %s", times, otherName))
		}
	}
}

func (j *judge) rule(met bool, row row, f figure, found string) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	j.verdicts = append(j.verdicts, fmt.Sprintf("%-6s %s: %s: %s; the target is %v", verdict, row.id, f.metric.name, found, f.bar))
}

func (j *judge) print(out io.Writer) {
	for _, verdict := range j.verdicts {
		fmt.Fprintln(out, verdict)
	}
}
