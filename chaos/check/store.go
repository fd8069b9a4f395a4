package check

import (
	"fmt"

	"github.com/quorumlock/quorumlock/chaos/history"
)

const never = -1

// item follows one item of the store. Its numbers are indexes of accesses.
type item struct {
	newest    int            // the access with the largest token
	lastWrite int            // the latest write
	knows     map[string]int // by client: the latest write that it has read or made
}

func storeViolations(accesses []history.Access) []Violation {
	var found []Violation
	report := func(kind Kind, earlier, later int, text string) {
		at := accesses[later].At
		found = append(found, Violation{Kind: kind, Start: at, End: at, Accesses: []int{earlier, later}, Text: text})
	}
	items := map[string]*item{}
	for i, access := range accesses {
		if access.Refused {
			continue
		}
		it := items[access.Item]
		if it == nil {
			it = &item{newest: i, lastWrite: never, knows: map[string]int{}}
			items[access.Item] = it
		}
		newest := accesses[it.newest]
		if access.Token > newest.Token {
			it.newest = i
		}
		if access.Write {
			if access.Token < newest.Token {
				report(StaleWrite, it.newest, i, fmt.Sprintf("The store accepted a write of %q from %s after it had served %s, whose token was newer",
					access.Item, access.Client, newest.Client))
			}
			if known, ok := it.knows[access.Client]; it.lastWrite != never && (!ok || known != it.lastWrite) {
				lost := accesses[it.lastWrite]
				report(LostUpdate, it.lastWrite, i, fmt.Sprintf("%s set %q to %d without having read the %d that %s wrote",
					access.Client, access.Item, access.Value, lost.Value, lost.Client))
			}
			it.lastWrite = i
		}
		it.knows[access.Client] = it.lastWrite
	}
	return found
}

func countWrites(accesses []history.Access) (accepted, refused int) {
	for _, access := range accesses {
		switch {
		case access.Write && access.Refused:
			refused++
		case access.Write:
			accepted++
		}
	}
	return accepted, refused
}
