package main

import (
	"errors"
	"strings"
	"time"
)

// A duration is a flag that takes "1m30s" or, like flock(1), a number of seconds.
type duration struct{ time.Duration }

func (d *duration) Set(text string) error {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if strings.Trim(text, "-.0123456789") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("want seconds or a duration, not negative, such as 2.5, 500ms or 1h30m")
	}
	d.Duration = parsed
	return nil
}

// String is "0" when unset, which keeps "(default 0s)" out of the help.
func (d *duration) String() string {
	if d.Duration == 0 {
		return "0"
	}
	return d.Duration.String()
}

func (*duration) Type() string { return "duration" }
