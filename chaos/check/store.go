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
	knows     map[author]int // the latest write that each has read or made
}

type author struct {
	client string
	job    int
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
			it = &item{newest: i, lastWrite: never, knows: map[author]int{}}
			items[access.Item] = it
		}
		who, newest := author{access.Client, access.Job}, accesses[it.newest]
		if access.Token > newest.Token {
			it.newest = i
		}
		if access.Write {
			if access.Token < newest.Token {
				report(StaleWrite, it.newest, i, fmt.Sprintf("The store accepted a write of %q from %s after it had served %s, whose token was newer",
					access.Item, access.Client, newest.Client))
			}
			if known, ok := it.knows[who]; it.lastWrite != never && (!ok || known != it.lastWrite) {
				lost := accesses[it.lastWrite]
				report(LostUpdate, it.lastWrite, i, fmt.Sprintf("%s set %q to %d without having read the %d that %s wrote",
					access.Client, access.Item, access.Value, lost.Value, lost.Client))
			}
			it.lastWrite = i
		}
		it.knows[who] = it.lastWrite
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
