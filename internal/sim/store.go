package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/quorumlock/quorumlock/internal/redis"
)

var errWrongType = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")

// A value is what is at one key: a hash, a sorted set, or some other program's string.
type value struct {
	hash    map[string]string
	scores  map[string]int64
	expires int64 // in milliseconds, or 0 for never
}

// A store is a database, with the few commands that the scripts use.
type store map[string]*value

func (s store) clone() store {
	copied := store{}
	for key, v := range s {
		copied[key] = &value{maps.Clone(v.hash), maps.Clone(v.scores), v.expires}
	}
	return copied
}

func (s store) get(key string, now int64) *value {
	v := s[key]
	if v != nil && v.expires != 0 && v.expires < now {
		delete(s, key)
		return nil
	}
	return v
}

func number[N int | int64](n N) redis.Value { return redis.Value{Type: redis.Number, Number: int64(n)} }
func text(s string) redis.Value             { return redis.Value{Type: redis.Text, Text: s} }

func texts(items ...string) redis.Value {
	list := redis.Value{Type: redis.List, List: make([]redis.Value, len(items))}
	for i, item := range items {
		list.List[i] = text(item)
	}
	return list
}

// integer is as strict as Redis, which refuses a fraction.
func integer(arg string) int64 {
	n, err := strconv.ParseInt(arg, 10, 64)
	if err != nil {
		panic(fmt.Sprintf("sim: %q is not an integer", arg))
	}
	return n
}

// do runs a command at the time now, in milliseconds.
func (s store) do(command string, args []string, now int64) (redis.Value, error) {
	switch command {
	case "EXISTS":
		return number(len(slices.DeleteFunc(args, func(key string) bool { return s.get(key, now) == nil }))), nil
	case "SCAN":
		return s.scan(strings.ReplaceAll(strings.TrimSuffix(args[2], "*"), `\`, ""), now), nil
	}
	key, args := args[0], args[1:]
	v := s.get(key, now)
	switch {
	case command == "PTTL" && v == nil:
		return number(-2), nil
	case command == "PTTL" && v.expires == 0:
		return number(-1), nil
	case command == "PTTL":
		return number(v.expires - now), nil
	case command == "PEXPIRE" && v == nil:
		return number(0), nil
	case command == "PEXPIRE":
		if v.expires = now + integer(args[0]); v.expires <= now {
			delete(s, key)
		}
		return number(1), nil
	}
	isHash := command[0] == 'H'
	if v == nil {
		v = &value{}
	} else if (isHash && v.hash == nil) || (!isHash && v.scores == nil) {
		return redis.Value{}, errWrongType
	}
	var reply redis.Value
	if isHash {
		reply = v.onHash(command, args)
	} else {
		reply = v.onSortedSet(command, args)
	}
	if s[key] = v; len(v.hash)+len(v.scores) == 0 {
		delete(s, key)
	}
	return reply, nil
}

func (s store) scan(prefix string, now int64) redis.Value {
	var keys []string
	for key := range s {
		if v := s.get(key, now); v != nil && v.hash != nil && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	return redis.Value{Type: redis.List, List: []redis.Value{text("0"), texts(keys...)}}
}

func (v *value) onHash(command string, args []string) redis.Value {
	before := len(v.hash)
	switch command {
	case "HGET", "HMGET":
		found := redis.Value{Type: redis.List, List: make([]redis.Value, len(args))}
		for i, field := range args {
			if content, ok := v.hash[field]; ok {
				found.List[i] = text(content)
			}
		}
		if command == "HGET" {
			return found.List[0]
		}
		return found
	case "HSET":
		if v.hash == nil {
			v.hash = map[string]string{}
		}
		for pair := range slices.Chunk(args, 2) {
			v.hash[pair[0]] = pair[1]
		}
		return number(len(v.hash) - before)
	case "HDEL":
		delete(v.hash, args[0])
		return number(before - len(v.hash))
	case "HGETALL", "HRANDFIELD":
		var pairs []string
		for field, content := range v.hash {
			if command == "HGETALL" || int64(len(pairs)) < 2*integer(args[0]) {
				pairs = append(pairs, field, content)
			}
		}
		return texts(pairs...)
	}
	panic("sim: no command " + command)
}

func (v *value) onSortedSet(command string, args []string) redis.Value {
	before := len(v.scores)
	switch command {
	case "ZADD":
		if v.scores == nil {
			v.scores = map[string]int64{}
		}
		v.scores[args[1]] = integer(args[0])
		return number(len(v.scores) - before)
	case "ZREM":
		delete(v.scores, args[0])
		return number(before - len(v.scores))
	case "ZRANGE":
		members := slices.SortedFunc(maps.Keys(v.scores), func(a, b string) int {
			return cmp.Or(cmp.Compare(v.scores[a], v.scores[b]), cmp.Compare(a, b))
		})
		rank := func(arg string) int {
			if i := int(integer(arg)); i >= 0 {
				return i
			}
			return before + int(integer(arg))
		}
		var found []string
		for i := max(rank(args[0]), 0); i <= min(rank(args[1]), before-1); i++ {
			if found = append(found, members[i]); len(args) > 2 {
				found = append(found, strconv.FormatInt(v.scores[members[i]], 10))
			}
		}
		return texts(found...)
	}
	panic("sim: no command " + command)
}
