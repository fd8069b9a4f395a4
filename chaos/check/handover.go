package check

import (
	"fmt"
	"time"

	"github.com/quorumlock/quorumlock/chaos/history"
)

func badHandovers(h history.History) (found []Violation) {
	for _, handover := range h.Handovers {
		report := func(i int, text string) {
			at := h.Leases[i].Granted
			found = append(found, Violation{Kind: BadHandover, Start: at, End: at, Leases: []int{i}, Text: text})
		}
		kept, heirs := keptUntil(h, handover), 0
		for i, l := range h.Leases {
			samePermit := l.Permits == handover.Permits && l.Permit == handover.Permit
			if l.Ticket == handover.Ticket {
				if heirs++; heirs > 1 {
					report(i, fmt.Sprintf("%s resumed a ticket for %q that another call resumed too", l.Client, l.Names))
				} else if l.Token <= handover.Token || !samePermit {
					report(i, fmt.Sprintf("%s handed %q over with token %d and permit %d, and %s resumed it with %d and %d",
						handover.Client, l.Names, handover.Token, handover.Permit, l.Client, l.Token, l.Permit))
				}
			} else if l.Granted > handover.Start && l.Granted < kept && l.WasValid() && samePermit && shareName(l.Names, handover.Names) {
				report(i, fmt.Sprintf("%s was granted %q while the ticket of %s stood for it", l.Client, l.Names, handover.Client))
			}
		}
	}
	return found
}

// keptUntil returns the time before which only the ticket can have had its names. A call
// that failed may have used the ticket up, and then freed them.
func keptUntil(h history.History, handover history.Handover) time.Duration {
	until := handover.Until - (handover.Until-handover.Start)/50 // The nodes' clocks may run fast.
	for _, l := range h.Leases {
		if l.Ticket == handover.Ticket && l.WasValid() {
			until = min(until, l.Granted)
		} else if l.Ticket == handover.Ticket {
			until = min(until, l.Requested)
		}
	}
	for _, w := range h.Waits {
		if w.Ticket == handover.Ticket && w.Excuse != history.Spent {
			until = min(until, w.Start)
		}
	}
	return until
}
