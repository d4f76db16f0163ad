package redisstore

import (
	_ "embed" // for the scripts
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
)

var (
	//go:embed state.lua
	stateSource string
	//go:embed append.lua
	appendSource string
	//go:embed head.lua
	headSource string

	appendScript = redis.NewScript(stateSource + appendSource)
	headScript   = redis.NewScript(stateSource + headSource)
)

// A reply is a script's answer: a word, and the details that go with it.
type reply []string

func (r reply) is(word string, details int) bool { return len(r) == 1+details && r[0] == word }

// fault explains a reply that is none of those its caller expects.
func (r reply) fault() error {
	switch {
	case r.is("unreadable", 1):
		return fmt.Errorf("%w: %s", stream.ErrFormat, r[1])
	case r.is("lost", 1):
		return fmt.Errorf("%w: %s", stream.ErrLost, r[1])
	}
	return fmt.Errorf("%w: a script answered %q", stream.ErrFormat, []string(r))
}
