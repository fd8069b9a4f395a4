package cli

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// A Duration is a flag that takes "1m30s" or, like flock(1), a number of seconds.
type Duration struct{ time.Duration }

// spacedUnit spares a space between digits, so that "1 30" is not read as 130.
var spacedUnit = regexp.MustCompile(`\s*(\pL+)\s*`)

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	text = spacedUnit.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1")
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
func (d *Duration) String() string {
	if d.Duration == 0 {
		return "0"
	}
	return d.Duration.String()
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "duration" }
