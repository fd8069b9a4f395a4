package live

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/chaos/check"
	"github.com/quorumlock/quorumlock/chaos/history"
	"github.com/quorumlock/quorumlock/chaos/internal/timeline"
)

// What the templates ask of the state: words, places and buttons.

var drawing = template.FuncMap{
	"colour": timeline.Colour,
	"next":   func(i int) int { return i + 1 },
}

func (m millis) String() string { return fmt.Sprintf("%.1f s", float64(m)/1000) }

// Shown returns the sides that are on the page.
func (s pageState) Shown() []sideState {
	if s.Tour != nil {
		return s.Tour.Sides
	}
	return s.Sides
}

// Sentences returns what a tour says of each side, or once if it is the same.
func (t *tourState) Sentences() (sentences []string) {
	for _, side := range t.Sides {
		if side.Sentence != "" {
			sentences = append(sentences, side.Sentence)
		}
	}
	return slices.Compact(sentences)
}

// LastFault returns the id of the latest fault on the page that can be undone, or 0.
func (s pageState) LastFault() (id int) {
	for _, side := range s.Shown() {
		for _, f := range side.Faults {
			id = max(id, f.ID)
		}
	}
	return id
}

type verdict struct{ Level, Headline, Text string }

// Verdict sums the side up for the back of the room. Only the checker raises an alarm.
func (state sideState) Verdict() verdict {
	found := map[check.Kind]string{}
	for _, v := range state.Violations {
		found[v.Kind] = v.Text + "."
	}
	overlap, harm := found[check.Overlap], cmp.Or(found[check.LostUpdate], found[check.StaleWrite])
	fine := "The checker has found no violation."
	if i := slices.IndexFunc(state.Store.Writes, func(w writeState) bool { return w.Refused }); i >= 0 {
		fine = fmt.Sprintf("The store has refused a late write from %s, and is unharmed.", state.Store.Writes[i].Client)
		if overlap != "" {
			overlap += " " + fine
		}
	}
	switch {
	case state.Error != "":
		return verdict{"stopped", "Stopped", "Start over to get new nodes. " + state.Error}
	case !state.Ready:
		return verdict{"calm", "Starting…", "Real nodes and client processes are coming up."}
	case overlap != "" && len(state.Holders) > 1:
		return verdict{"alarm now", "Two holders", strings.Join(state.Holders, " and ") + " both believe that they have the lock. " + harm}
	case overlap != "" && harm != "":
		return verdict{"alarm", "Two holders corrupted the store", harm}
	case harm != "":
		return verdict{"alarm", "The store is corrupted", harm}
	case overlap != "":
		return verdict{"alarm", "There were two holders", overlap}
	case len(state.Violations) > 0:
		return verdict{"alarm", "A rule was broken", state.Violations[0].Text + "."}
	case state.Outcome == check.Safe:
		return verdict{"safe", "Safe", "There was one holder at a time. " + fine}
	case len(state.Holders) > 0:
		return verdict{"safe", "One holder", state.Holders[len(state.Holders)-1] + " has the lock. " + fine}
	}
	return verdict{"calm", "No holder", "Neither client has the lock. " + fine}
}

// ColourOf returns the CSS class of a client.
func (state sideState) ColourOf(client string) string {
	return timeline.Colour(slices.IndexFunc(state.Clients, func(c clientState) bool { return c.Name == client }))
}

// Share returns how much of the TTL a time is, as the width of a bar.
func (state sideState) Share(m millis) string {
	return fmt.Sprintf("%.1f%%", min(100*float64(m)/float64(state.TTL), 100))
}

type wire struct{ Class, Path string }

// Wires returns a curve for each link, in a box of 100 by 100 between the clients and the nodes.
func (state sideState) Wires() (wires []wire) {
	for c, client := range state.Clients {
		from := []float64{15, 85}[c%2]
		for n, link := range client.Links {
			class := timeline.Colour(c)
			switch {
			case link.Fault != "":
				class += " broken"
			case slices.ContainsFunc(state.Nodes[n].Keys, func(k keyState) bool { return k.Client == client.Name }):
				class += " keyed"
			}
			to := 100 * (float64(n) + []float64{0.3, 0.7}[c%2]) / float64(len(client.Links))
			wires = append(wires, wire{class, fmt.Sprintf("M%g 0C%[1]g 60 %.1f 40 %.1[2]f 100", from, to)})
		}
	}
	return wires
}

// Word says in a word what has happened to a link.
func (l linkState) Word() string {
	if strings.HasPrefix(l.Fault, "delay") || l.Fault == string(slow) {
		return string(slow)
	}
	if l.Fault != "" {
		return string(cut)
	}
	return ""
}

type standing struct{ Class, Word, Note string }

// StandingOf says what a node is now, and what follows from that.
func (state sideState) StandingOf(n nodeState) standing {
	switch {
	case n.Role == "":
		return standing{}
	case n.Role == history.Down && n.Fault == timeline.KilledFromOutside:
		return standing{"faulty down", "dead", n.Fault}
	case n.Role == history.Down:
		return standing{"faulty down", "dead", "killed"}
	case n.Role == history.Silent && n.Fault == string(freeze):
		return standing{"faulty", "frozen", "no answer"}
	case n.Role == history.Silent:
		return standing{"faulty", "silent", "no answer"}
	case n.Role == history.Sentinel && n.Unlinked:
		return standing{"faulty", "failing over", "finds " + n.Follows + " dead"}
	case n.Role == history.Sentinel:
		return standing{"", "watches", "sends clients to " + n.Follows}
	case n.Role == history.Replica && n.Unlinked:
		return standing{"faulty", "lags", "gets no writes"}
	case n.Role == history.Replica:
		return standing{"", "replica", "copies the master"}
	case n.Guarded && n.Guard > 0:
		return standing{"guarded", "no vote", "guard " + n.Guard.String()}
	case n.Guarded:
		return standing{"guarded", "no vote", "restart guard"}
	case n.Votes && n.Ahead != 0:
		return standing{"faulty", "votes", fmt.Sprintf("clock %+d s", n.Ahead)}
	case n.Votes:
		return standing{"good", "votes", "master"}
	case n.Name == string(history.Replica):
		return standing{"promoted", "promoted", "is the master now"}
	}
	return standing{"good", "master", "takes writes"}
}

// Key returns the node's entry for the lock that the clients want, or else its first.
func (n nodeState) Key() *keyState {
	if len(n.Keys) == 0 {
		return nil
	}
	return &n.Keys[max(slices.IndexFunc(n.Keys, func(k keyState) bool { return k.Name == lockName }), 0)]
}

// Whose names the holder of a key in as few words as will do.
func (k keyState) Whose() string {
	if k.Client != "" {
		return k.Client + "’s key"
	}
	return cmp.Or(k.Label, k.Name)
}

// Lost returns how many sales the stock does not show.
func (s storeState) Lost() int64 { return s.Sold - (s.Initial - s.Stock) }

// TokenHead and TokenTail split a token, so that the digits that differ can stand out.
func (c clientState) TokenHead() string {
	return strings.TrimSuffix(fmt.Sprint(c.Token), c.TokenTail())
}

func (c clientState) TokenTail() string {
	digits := fmt.Sprint(c.Token)
	return digits[max(len(digits)-9, 0):]
}

type button struct {
	Label, Key, Title string
	Call, Body        string
	Active, Disabled  bool
}

// controls give each kind of fault its key, and the word for its undo.
var controls = map[faultKind]struct{ key, undo string }{
	kill: {"k", "start"}, restart: {"r", ""}, freeze: {"f", "thaw"}, flush: {"x", ""},
	lag: {"l", "catch up"}, pause: {"p", "resume"}, cut: {"c", "heal"}, slow: {"s", "heal"},
}

// Buttons returns the controls of a node, a client, or with both their link.
// The button of a fault that lasts undoes it.
func (state sideState) Buttons(client, node string) (buttons []button, err error) {
	kinds := []faultKind{kill, restart, freeze, flush}
	switch {
	case client != "" && node != "":
		kinds = []faultKind{cut, slow}
	case client != "":
		kinds = []faultKind{pause, kill, restart}
	case node == string(history.Sentinel):
		kinds = kinds[:3]
	case node == string(history.Replica) && state.admits(fault{Kind: flush, Node: node}, fault{}) != nil:
		kinds[3] = lag
	}
	before := state.struck(client, node)
	for _, kind := range kinds {
		f := fault{Side: state.ID, Kind: kind, Client: client, Node: node}
		body, err := json.Marshal(f)
		if err != nil {
			return nil, err
		}
		b := button{Label: string(kind), Key: controls[kind].key, Call: "POST /api/faults", Body: string(body)}
		if b.Active = before.Kind == kind; b.Active {
			b.Label, b.Call, b.Body = controls[kind].undo, fmt.Sprint("DELETE /api/faults/", before.ID), ""
		}
		b.Disabled = !b.Active && state.admits(f, before) != nil
		b.Title = fmt.Sprintf("%s %s", b.Label, f.target())
		buttons = append(buttons, b)
	}
	return buttons, nil
}

func (f fault) target() string {
	if f.Client != "" && f.Node != "" {
		return fmt.Sprintf("the link from %s to %s", f.Client, f.Node)
	}
	return f.Client + f.Node
}
