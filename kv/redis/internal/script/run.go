package script

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

const (
	maxCallDepth  = 1000
	maxStackSlots = 32 << 10
	maxPcallDepth = 100
)

// A Request is one run of a script.
type Request struct {
	Script     *Script
	Keys, Args [][]byte
	// Call runs a command for redis.call, and returns its reply in RESP2, and how long it
	// waited for data. That wait is not the script's time. An error ends the run.
	Call func(args [][]byte) (reply []byte, waited time.Duration, err error)
	// TimeLeft is how long the script may take. Run subtracts what it took.
	TimeLeft *time.Duration
}

// A run is the state of a script while it runs.
type run struct {
	meter
	Request
	globals  *lua.LTable
	shared   *lua.Global // What the threads of a run have in common.
	deadline time.Time
	timer    *time.Timer // Ends the meter's context at deadline.

	depth, deepest int  // Of protected calls.
	resp3          bool // The script has called redis.setresp(3).
	jsonNull       *lua.LUserData
	random         *rand.Rand
}

// Run writes the script's reply to out, which is an error reply if the script has
// raised one. Run itself fails if a bound is passed, ctx ends or Call fails; then
// the script's writes, and what is in out, must be discarded.
func (e *Engine) Run(ctx context.Context, q Request, out *resp.Writer) (err error) {
	if err := e.runs.acquire(ctx); err != nil {
		return err
	}
	defer e.runs.release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &run{Request: q, meter: meter{ctx: ctx, largeRuns: e.largeRuns, tables: map[*lua.LTable]tableSize{}}}
	r.deadline, r.timer = time.Now().Add(*q.TimeLeft), time.AfterFunc(*q.TimeLeft, func() { cancel(ErrTime) })
	defer func() {
		r.timer.Stop()
		*q.TimeLeft = time.Until(r.deadline)
		r.release()
		switch failure := recover().(type) {
		case nil:
		case abort:
			err = failure.err
		default:
			// gopher-lua ends up here when a tail call overflows the stack.
			err = cmp.Or(context.Cause(ctx), fmt.Errorf("the Lua interpreter failed, as it may on a stack overflow: %v", failure))
		}
	}()

	if *q.TimeLeft <= 0 {
		return ErrTime
	}
	l := r.newThread()
	r.openLibraries(l)
	l.Push(l.NewFunctionFromProto(q.Script.proto))
	for _, f := range []lua.LGFunction{r.concat, r.set, r.key, r.new} {
		l.Push(l.NewFunction(f))
	}
	l.Call(4, 1)
	if raised := r.protect(l, 0, 1); raised != nil {
		out.Error(raised.reply(q.Script.SHA))
	} else {
		r.writeReply(out, l.Get(-1), 0)
	}
	return nil
}

// newThread returns an empty stack on which to call a function.
func (r *run) newThread() *lua.LState {
	l := lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth,
		RegistrySize: 256, RegistryGrowStep: 2048, RegistryMaxSize: maxStackSlots,
	})
	if r.shared == nil {
		r.shared, r.globals = l.G, l.Env
	}
	l.G, l.Env = r.shared, r.globals
	l.SetContext(r.ctx)
	l.Panic = func(l *lua.LState) { panic(&luaError{value: l.Get(-1), where: position(l)}) }
	return l
}

// A luaError is the panic for an error that a script can catch.
type luaError struct {
	value lua.LValue
	where string
}

// position returns the line that is running, as "user_script:7".
func position(thread *lua.LState) string {
	for level := range 3 {
		if where := thread.Where(level); strings.HasPrefix(where, chunkName) {
			return strings.TrimSuffix(where, ":")
		}
	}
	return chunkName
}

// message returns the text of an error that is a table such as redis.error_reply makes.
func (e *luaError) message() (lua.LString, bool) {
	t, ok := e.value.(*lua.LTable)
	if !ok {
		return "", false
	}
	text, ok := t.RawGetString("err").(lua.LString)
	return text, ok
}

func (e *luaError) reply(sha string) string {
	text, ok := e.message()
	if !ok {
		text = lua.LString("ERR " + toString(e.value))
	}
	return fmt.Sprintf("%s script: %s, on @%s.", string(text), sha, e.where)
}

// protect calls the function that is on thread's stack. After an error the thread is useless.
//
// gopher-lua's own PCall would catch an abort too, and builds a traceback with a
// line for every tail call that was ever made.
func (r *run) protect(thread *lua.LState, args, results int) (raised *luaError) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *luaError:
			r.checkTime() // The interpreter reports the end of its context as a Lua error.
			r.charge(len(lua.LVAsString(failure.value)))
			raised = failure
		default:
			panic(failure)
		}
	}()
	thread.Call(args, results)
	return nil
}

// try calls a function, and pushes true and its results on the caller's stack, unless it fails.
//
// The function gets a thread of its own, because an error detaches all closures on
// its thread from their variables, including those of callers that go on.
func (r *run) try(caller *lua.LState, function lua.LValue, args []lua.LValue) *luaError {
	if r.depth == maxPcallDepth {
		caller.RaiseError("stack overflow")
	}
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > r.deepest {
		r.deepest = r.depth
		r.charge(threadBytes)
	}
	thread := r.newThread()
	thread.Push(function)
	push(thread, args...)
	raised := r.protect(thread, len(args), lua.MultRet)
	if raised == nil {
		caller.Push(lua.LTrue)
		push(caller, arguments(thread, 1)...)
	}
	return raised
}

func (r *run) pcall(l *lua.LState) int {
	top := l.GetTop()
	if raised := r.try(l, l.CheckAny(1), arguments(l, 2)); raised != nil {
		if text, ok := raised.message(); ok {
			return push(l, lua.LFalse, text)
		}
		return push(l, lua.LFalse, raised.value)
	}
	return l.GetTop() - top
}

func (r *run) xpcall(l *lua.LState) int {
	top, handler := l.GetTop(), l.CheckAny(2)
	raised := r.try(l, l.Get(1), nil)
	if raised == nil {
		return l.GetTop() - top
	}
	if r.try(l, handler, []lua.LValue{raised.value}) != nil {
		return push(l, lua.LFalse, lua.LString("error in error handling"))
	}
	return push(l, lua.LFalse, l.Get(top+2))
}
