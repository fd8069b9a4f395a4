package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/quorumlock/quorumlock/chaos/history"
)

// claim is a lease and its index in the history.
type claim struct {
	*history.Lease
	index int
}

func leaseViolations(leases []history.Lease) []Violation {
	var found []Violation
	byResource := map[string][]claim{}
	for i := range leases {
		c := claim{&leases[i], i}
		if c.Permits > 0 && (c.Permit < 0 || c.Permit >= c.Permits) {
			found = append(found, Violation{Kind: BadPermit, Start: c.Granted, End: c.End, Leases: []int{i},
				Text: fmt.Sprintf("%s was granted permit %d of a semaphore of %d", c.Client, c.Permit, c.Permits)})
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(c.Names))) {
			resource := fmt.Sprintf("%q", name)
			if c.Permits > 0 {
				resource = fmt.Sprintf("permit %d of %q", c.Permit, name)
			}
			byResource[resource] = append(byResource[resource], c)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(byResource)) {
		claims := byResource[resource]
		slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(a.Granted, b.Granted) })
		found = append(found, overlaps(resource, claims)...)
		claims = slices.DeleteFunc(claims, func(c claim) bool { return c.Token == 0 })
		found = append(found, repeatedTokens(resource, claims)...)
		found = append(found, fallingTokens(resource, claims)...)
	}
	return found
}

// record remembers the greatest of some claims, and the greatest exclusive one.
// That is all a sweep needs: a shared lease conflicts with exclusive ones only.
type record struct{ all, exclusive claim }

func (r *record) offer(c claim, measure func(claim) int64) {
	if r.all.Lease == nil || measure(c) > measure(r.all) {
		r.all = c
	}
	if !c.Shared && (r.exclusive.Lease == nil || measure(c) > measure(r.exclusive)) {
		r.exclusive = c
	}
}

// rivalOf returns the greatest claim that conflicts with c.
func (r *record) rivalOf(c claim) (rival claim, ok bool) {
	if c.Shared {
		return r.exclusive, r.exclusive.Lease != nil
	}
	return r.all, r.all.Lease != nil
}

func byEnd(c claim) int64   { return int64(c.End) }
func byToken(c claim) int64 { return c.Token }

// overlaps reports each lease that was granted while a conflicting one was valid.
func overlaps(resource string, byGrant []claim) []Violation {
	var found []Violation
	var longest record
	for _, c := range byGrant {
		if !c.WasValid() {
			continue
		}
		if rival, ok := longest.rivalOf(c); ok && rival.End > c.Granted {
			end := min(rival.End, c.End)
			found = append(found, Violation{Kind: Overlap, Start: c.Granted, End: end, Leases: []int{rival.index, c.index},
				Text: fmt.Sprintf("%s both held %s for %v", pair(rival, c), resource, brief(end-c.Granted))})
		}
		longest.offer(c, byEnd)
	}
	return found
}

func repeatedTokens(resource string, byGrant []claim) []Violation {
	var found []Violation
	holders := map[int64]record{}
	for _, c := range byGrant {
		same := holders[c.Token]
		if rival, ok := same.rivalOf(c); ok {
			found = append(found, badToken(rival, c,
				fmt.Sprintf("%s were both granted %s with token %d", pair(rival, c), resource, c.Token)))
		}
		same.offer(c, byToken)
		holders[c.Token] = same
	}
	return found
}

func fallingTokens(resource string, byGrant []claim) []Violation {
	var found []Violation
	var highest record
	byRequest := slices.SortedStableFunc(slices.Values(byGrant), func(a, b claim) int { return cmp.Compare(a.Requested, b.Requested) })
	for _, c := range byRequest {
		for ; len(byGrant) > 0 && byGrant[0].Granted < c.Requested; byGrant = byGrant[1:] {
			highest.offer(byGrant[0], byToken)
		}
		if rival, ok := highest.rivalOf(c); ok && rival.Token > c.Token {
			found = append(found, badToken(rival, c,
				fmt.Sprintf("%s asked for %s after %s had token %d, and got %d", c.Client, resource, rival.Client, rival.Token, c.Token)))
		}
	}
	return found
}

func pair(first, second claim) string {
	if first.Client == second.Client {
		return "Two jobs of " + first.Client
	}
	return first.Client + " and " + second.Client
}

func badToken(earlier, later claim, text string) Violation {
	return Violation{Kind: TokenOrder, Start: later.Granted, End: later.Granted, Leases: []int{earlier.index, later.index}, Text: text}
}
