package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
)

// A report is printed for people or, with --json, as its exported fields.
type report interface {
	writeText(w io.Writer)
}

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

func show(r report, asJSON bool) (err error) {
	out := bufio.NewWriter(os.Stdout)
	if asJSON {
		err = json.NewEncoder(out).Encode(r)
	} else {
		r.writeText(out)
	}
	if err == nil {
		err = out.Flush()
	}
	if err != nil {
		return &exitError{exitOutput, err}
	}
	return nil
}

// writeTable writes nothing if there are no rows. header is separated by tabs.
func writeTable(w io.Writer, header string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // show reports the error of w
}

// printable quotes text that could act on a terminal or pass for other text.
func printable(text string) string {
	if text == "" {
		return "-"
	}
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text || strings.TrimSpace(text) != text {
		return quoted
	}
	return text
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// A span is a duration that is rounded in text, and in milliseconds in JSON.
type span time.Duration

func (s span) String() string {
	d := time.Duration(s)
	switch size := d.Abs(); {
	case size >= time.Minute:
		d = d.Round(time.Second)
	case size >= time.Second:
		d = d.Round(100 * time.Millisecond)
	case size >= time.Millisecond:
		d = d.Round(100 * time.Microsecond)
	}
	return d.Round(time.Microsecond).String()
}

func (s span) MarshalJSON() ([]byte, error) {
	return json.Marshal(float64(time.Duration(s).Microseconds()) / 1000)
}
