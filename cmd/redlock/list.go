package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/internal/cli"
	"github.com/quorumlock/quorumlock/redlock"
)

func listCommand(nodes *connection) *cobra.Command {
	var olderThan cli.Duration
	cmd := &cobra.Command{
		Use:   "list [START]",
		Short: "List the locks, or those whose names begin with START",
		Example: `  redlock list
  redlock list stock: --older-than 10m --json`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().Var(&olderThan, "older-than", "only holders that have had their lock for this long")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return nodes.reading(func(client *redlock.Client) error {
			locks, err := client.List(cmd.Context(), strings.Join(args, ""))
			if err != nil && len(locks) == 0 {
				return err
			}
			found := lockList{}
			for _, lock := range locks {
				lock.Holders = slices.DeleteFunc(lock.Holders, func(h redlock.Holder) bool { return h.Age < olderThan.Duration })
				if len(lock.Holders) > 0 {
					found = append(found, newLock(lock))
				}
			}
			return cmp.Or(show(found, *asJSON), err)
		})
	}
	return cmd
}

type lockList []lock

type lock struct {
	// JSON cannot carry a name that is not UTF-8. Then Name is quoted as in a table,
	// and Bytes has the name itself.
	Name    string   `json:"name"`
	Bytes   []byte   `json:"name_base64,omitempty"`
	Held    bool     `json:"held"`
	Holders []holder `json:"holders"`
	name    string
}

type holder struct {
	Owner    string       `json:"owner"`
	Label    string       `json:"label"`
	Token    int64        `json:"token"`
	Mode     redlock.Mode `json:"mode"`
	Permit   int          `json:"permit"`
	Permits  int          `json:"permits"`
	Holds    int          `json:"holds"`
	Age      span         `json:"age_ms"`
	TTL      span         `json:"ttl_ms"`
	Revoked  bool         `json:"revoked"`
	Nodes    []string     `json:"nodes,omitempty"`
	Majority bool         `json:"majority,omitempty"`
}

func newLock(info redlock.LockInfo) lock {
	l := lock{Name: info.Name, Held: info.Held(), Holders: newHolders(info.Holders), name: info.Name}
	if !utf8.ValidString(l.name) {
		l.Name, l.Bytes = strconv.Quote(l.name), []byte(l.name)
	}
	return l
}

func newHolders(all []redlock.Holder) []holder {
	holders := make([]holder, len(all))
	for i, h := range all {
		holders[i] = holder{
			Owner: h.Owner, Label: h.Label, Token: h.Token, Mode: h.Mode, Permit: h.Permit, Permits: h.Permits, Holds: h.Holds,
			Age: span(h.Age), TTL: span(h.TTL), Revoked: h.Revoked, Nodes: h.Nodes, Majority: h.Majority,
		}
	}
	return holders
}

const holderHeader = "HOLDER\tLABEL\tMODE\tHOLDS\tAGE\tTTL"

// row has the columns of holderHeader, after a first one.
func (h holder) row(first string) []string {
	mode := string(h.Mode)
	switch {
	case h.Revoked:
		mode = ""
	case h.Mode == redlock.Permit:
		mode = fmt.Sprintf("permit %d/%d", h.Permit, h.Permits)
	}
	return []string{first, h.Owner, h.Label, mode, strconv.Itoa(h.Holds), h.Age.String(), h.TTL.String()}
}

// token is empty if the nodes have none for the holder.
func (h holder) token() string {
	if h.Token == 0 {
		return ""
	}
	return strconv.FormatInt(h.Token, 10)
}

func (locks lockList) writeText(w io.Writer) {
	var rows [][]string
	for _, l := range locks {
		for _, h := range l.Holders {
			agreeing := strconv.Itoa(len(h.Nodes))
			if !h.Majority {
				agreeing += " (minority)"
			}
			rows = append(rows, append(h.row(l.name), agreeing, h.token()))
		}
	}
	writeTable(w, "NAME\t"+holderHeader+"\tNODES\tTOKEN", rows)
}
