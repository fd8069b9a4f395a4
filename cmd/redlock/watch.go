package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// watch prints a lock at each change, and goes on through outages.
func watch(ctx context.Context, client *redlock.Client, name string, asJSON bool) error {
	for info, err := range client.Watch(ctx, name) {
		if errors.Is(err, redlock.ErrNoQuorum) {
			say(err.Error())
			continue
		}
		if err == nil {
			err = show(sighting{newLock(info), time.Now()}, asJSON)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A sighting is a watched lock at one moment.
type sighting struct {
	lock
	Time time.Time `json:"time"`
}

func (s sighting) writeText(w io.Writer) {
	var holders []string
	for _, h := range s.Holders {
		text := printable(h.Owner)
		if h.Label != "" {
			text += fmt.Sprintf(", labelled %q", h.Label)
		}
		if h.Token != 0 {
			text += ", with token " + h.token()
		}
		holders = append(holders, text)
	}
	state := "is free"
	if s.Held {
		state = "is held by " + strings.Join(holders, "; and by ")
	} else if len(holders) > 0 {
		state = "is revoked"
	}
	fmt.Fprintf(w, "%s %q %s.\n", s.Time.Format("2006-01-02T15:04:05.000Z07:00"), s.name, state)
}
