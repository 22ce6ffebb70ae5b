package redis

import (
	"container/list"
	"sync"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/script"
)

const errNoScript replyError = "NOSCRIPT No matching script. Please use EVAL."

// A scriptCache holds the compiled scripts of one port. It forgets the least recently
// used to make room, and clients send a script again when they get NOSCRIPT.
type scriptCache struct {
	engine *script.Engine
	limit  int

	mu    sync.Mutex
	bySHA map[string]*list.Element
	order list.List // Of *script.Script, the most recently used first.
	bytes int
}

func newScriptCache(limit, runBytes int) *scriptCache {
	return &scriptCache{engine: script.NewEngine(runBytes), limit: limit, bySHA: map[string]*list.Element{}}
}

func (s *scriptCache) find(sha string) *script.Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.bySHA[sha]
	if e == nil {
		return nil
	}
	s.order.MoveToFront(e)
	return e.Value.(*script.Script)
}

func (s *scriptCache) add(compiled *script.Script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySHA[compiled.SHA] != nil {
		return
	}
	s.bySHA[compiled.SHA] = s.order.PushFront(compiled)
	for s.bytes += compiled.Bytes; s.bytes > s.limit && s.order.Len() > 1; {
		oldest := s.order.Remove(s.order.Back()).(*script.Script)
		delete(s.bySHA, oldest.SHA)
		s.bytes -= oldest.Bytes
	}
}

func (s *scriptCache) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.bySHA)
	s.order.Init()
	s.bytes = 0
}

func (c *conn) scriptBySHA(sha []byte) (*script.Script, error) {
	if s := c.scripts.find(word(sha)); s != nil {
		return s, nil
	}
	return nil, errNoScript
}

// scriptBySource compiles and caches a script, unless it is cached already.
func (c *conn) scriptBySource(source []byte) (*script.Script, error) {
	if s := c.scripts.find(script.SHA(source)); s != nil {
		return s, nil
	}
	s, err := c.scripts.engine.Compile(c.dbCtx, source)
	if err == nil {
		c.scripts.add(s)
	}
	return s, err
}

func scriptCommand() *command {
	cmd := withSubcommands(nil, map[string]subcommand{
		"load":   {3, (*conn).scriptLoad},
		"exists": {-3, (*conn).scriptExists},
		"flush":  {-2, (*conn).scriptFlush},
		"kill":   {2, func(*conn, [][]byte) error { return replyError("NOTBUSY No scripts in execution right now.") }},
	})
	checkSubcommand := cmd.check
	cmd.check = func(c *conn, args [][]byte) error {
		err := checkSubcommand(c, args)
		switch {
		case err != nil:
		case word(args[1]) == "flush" && c.token.Access != kv.ReadWrite:
			return readOnlyToken("script|flush")
		case word(args[1]) == "flush" && len(c.token.Prefixes) > 0:
			return replyError("NOPERM all clients share the scripts, so a token with prefixes cannot flush them")
		case word(args[1]) == "load" && c.multi != nil:
			// SCRIPT runs after the transaction, too late for an EVALSHA within it. EXEC reports any error.
			_, _ = c.scriptBySource(args[2])
		}
		return err
	}
	return cmd
}

func (c *conn) scriptLoad(args [][]byte) error {
	s, err := c.scriptBySource(args[2])
	if err == nil {
		c.out.Text(s.SHA)
	}
	return err
}

func (c *conn) scriptExists(args [][]byte) error {
	c.out.Array(len(args) - 2)
	for _, sha := range args[2:] {
		c.out.Bool(c.scripts.find(word(sha)) != nil)
	}
	return nil
}

func (c *conn) scriptFlush(args [][]byte) error {
	if len(args) > 3 || len(args) == 3 && word(args[2]) != "sync" && word(args[2]) != "async" {
		return replyError("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	c.scripts.flush()
	c.audit("flush the scripts")
	return c.ok()
}
