package redis

import "errors"

var errMalformed = errors.New("the reply is not the one that the script gives")

// A Type is what a Value holds.
type Type uint8

// The types that scripts return.
const (
	Nil Type = iota
	Number
	Text
	List
)

// A Value is what a script returns.
type Value struct {
	Type   Type
	Number int64
	Text   string
	List   []Value
}

// A reader takes a list apart, and remembers if anything was amiss.
type reader struct {
	items []Value
	bad   bool
}

func newReader(v Value) reader {
	return reader{items: v.List, bad: v.Type != List}
}

// at reports whether the next item is of type t.
func (r *reader) at(t Type) bool {
	return len(r.items) > 0 && r.items[0].Type == t
}

func (r *reader) next(t Type) *Value {
	if !r.at(t) {
		r.items, r.bad = nil, true
		return &Value{}
	}
	item := &r.items[0]
	r.items = r.items[1:]
	return item
}

func (r *reader) more() bool    { return len(r.items) > 0 }
func (r *reader) number() int64 { return r.next(Number).Number }
func (r *reader) flag() bool    { return r.number() != 0 }
func (r *reader) text() string  { return r.next(Text).Text }

// list reads a nested list with read, which must use it up.
func (r *reader) list(read func(*reader)) {
	inner := newReader(*r.next(List))
	read(&inner)
	r.bad = r.bad || inner.err() != nil
}

// each reads a nested list by calling read until nothing is left of it.
func (r *reader) each(read func(*reader)) {
	r.list(func(inner *reader) {
		for inner.more() {
			read(inner)
		}
	})
}

func (r *reader) err() error {
	if r.bad || r.more() {
		return errMalformed
	}
	return nil
}
