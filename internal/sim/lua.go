package sim

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"strings"
	"sync"

	luajson "github.com/alicebob/miniredis/v2/gopher-json"
	lua "github.com/yuin/gopher-lua"

	"github.com/quorumlock/quorumlock/internal/redis"
)

// A command is redis.call, for one run of a script.
type command func(name string, args []string) (redis.Value, error)

// An interpreter runs scripts as Redis does. Making one is slow, so all nodes share a few.
type interpreter struct {
	*lua.LState
	compiled map[string]*lua.LFunction // by SHA
	command  command
	fault    func(string)
}

var idle struct {
	sync.Mutex
	interpreters []*interpreter
}

func newInterpreter() *interpreter {
	in := &interpreter{LState: lua.NewState(lua.Options{RegistrySize: 1 << 15}), compiled: map[string]*lua.LFunction{}}
	in.SetGlobal("redis", in.SetFuncs(in.NewTable(), map[string]lua.LGFunction{
		"call":  func(*lua.LState) int { return in.call(false) },
		"pcall": func(*lua.LState) int { return in.call(true) },
		"sha1hex": func(l *lua.LState) int {
			sum := sha1.Sum([]byte(l.CheckString(1)))
			l.Push(lua.LString(hex.EncodeToString(sum[:])))
			return 1
		},
	}))
	// A script catches errors so that one operation cannot fail the others. That would
	// also hide its own mistakes.
	in.SetGlobal("pcall", in.NewFunction(func(l *lua.LState) int {
		if err := in.check(l.PCall(l.GetTop()-1, lua.MultRet, nil)); err != nil {
			l.Push(lua.LFalse)
			l.Push(lua.LString(err.Error()))
			return 2
		}
		l.Insert(lua.LTrue, 1)
		return l.GetTop()
	}))
	in.remember("match")
	in.remember("find")
	in.remember("format")
	luajson.Loader(in.LState)
	in.SetGlobal("cjson", in.Get(-1))
	in.Pop(1)
	return in
}

// remember makes a function of the string library keep its recent results. This Lua
// compiles a pattern anew for each call, which would be most of a simulation's time.
func (in *interpreter) remember(name string) {
	library := in.GetGlobal("string").(*lua.LTable)
	function, results := library.RawGetString(name).(*lua.LFunction).GFunction, map[[4]lua.LValue][]lua.LValue{}
	library.RawSetString(name, in.NewFunction(func(l *lua.LState) int {
		args := [4]lua.LValue{l.Get(1), l.Get(2), l.Get(3), l.Get(4)}
		if known, ok := results[args]; ok {
			for _, result := range known {
				l.Push(result)
			}
			return len(known)
		}
		if len(results) > 1<<10 {
			clear(results)
		}
		found := make([]lua.LValue, function(l))
		for i := range found {
			found[i] = l.Get(i - len(found))
		}
		results[args] = found
		return len(found)
	}))
}

// check reports an error that the interpreter raised, and not the script or a command.
func (in *interpreter) check(err error) error {
	failure, ok := errors.AsType[*lua.ApiError](err)
	if !ok {
		return nil
	}
	text := failure.Object.String()
	if strings.HasPrefix(text, "script:") || failure.Type == lua.ApiErrorPanic {
		in.fault(text)
	}
	return redis.ServerError(text)
}

func (in *interpreter) call(protected bool) int {
	args := make([]string, in.GetTop()-1)
	for i := range args {
		args[i] = in.CheckString(i + 2)
	}
	reply, err := in.command(in.CheckString(1), args)
	switch {
	case err == nil:
		in.Push(in.toLua(reply))
	case protected:
		failure := in.CreateTable(0, 1)
		failure.RawSetString("err", lua.LString(err.Error()))
		in.Push(failure)
	default:
		in.Error(lua.LString(err.Error()), 0)
	}
	return 1
}

func (in *interpreter) toLua(v redis.Value) lua.LValue {
	switch v.Type {
	case redis.Number:
		return lua.LNumber(v.Number)
	case redis.Text:
		return lua.LString(v.Text)
	case redis.List:
		table := in.CreateTable(len(v.List), 0)
		for _, item := range v.List {
			table.Append(in.toLua(item))
		}
		return table
	default:
		return lua.LFalse
	}
}

func fromLua(v lua.LValue) redis.Value {
	switch v := v.(type) {
	case lua.LNumber:
		return number(int64(v))
	case lua.LString:
		return text(string(v))
	case *lua.LTable:
		list := redis.Value{Type: redis.List, List: make([]redis.Value, 0, v.Len())}
		for i := 1; v.RawGetInt(i) != lua.LNil; i++ {
			list.List = append(list.List, fromLua(v.RawGetInt(i)))
		}
		return list
	default:
		return redis.Value{}
	}
}

// eval runs a script. Its errors are redis.ServerErrors, and its mistakes go to fault too.
func eval(script *redis.Script, args []string, command command, fault func(string)) (redis.Value, error) {
	idle.Lock()
	var in *interpreter
	if n := len(idle.interpreters); n > 0 {
		in, idle.interpreters = idle.interpreters[n-1], idle.interpreters[:n-1]
	} else {
		in = newInterpreter()
	}
	idle.Unlock()
	defer func() {
		idle.Lock()
		defer idle.Unlock()
		idle.interpreters = append(idle.interpreters, in)
	}()

	if in.compiled[script.SHA] == nil {
		compiled, err := in.Load(strings.NewReader(script.Source), "script")
		if err != nil {
			panic(err)
		}
		in.compiled[script.SHA] = compiled
	}
	in.command, in.fault = command, fault
	in.SetGlobal("ARGV", in.toLua(texts(args...)))
	in.Push(in.compiled[script.SHA])
	if err := in.check(in.PCall(0, 1, nil)); err != nil {
		return redis.Value{}, err
	}
	defer in.Pop(1)
	if table, ok := in.Get(-1).(*lua.LTable); ok && table.RawGetString("err") != lua.LNil {
		return redis.Value{}, redis.ServerError(table.RawGetString("err").String())
	}
	return fromLua(in.Get(-1)), nil
}
