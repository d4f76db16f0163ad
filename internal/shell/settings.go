package shell

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/retry"
)

// Settings has each field of the public configurations that is not code. They
// are copied here by name, and this file is the one place that checks them and
// knows their defaults. Package sheaf documents them.
type Settings struct {
	MaxSize              int
	MaxWait              time.Duration
	MaxBytes             int
	MaxQueued            int
	MaxQueuedBytes       int
	MaxQueuedPerKey      int
	MaxQueuedBytesPerKey int
	Overflow             engine.Overflow
	MaxInFlight          int
	Timeout              time.Duration
	Retry                retry.Policy
	FailurePolicy        engine.FailurePolicy
	Logger               *slog.Logger
	ReuseBatches         bool
}

const (
	defaultMaxSize        = 100
	defaultMaxQueued      = 10_000
	defaultMaxQueuedBytes = 256 << 20
	defaultKeyedInFlight  = 16

	// mostKeyedInFlight is how far slow attempts can raise defaultKeyedInFlight.
	mostKeyedInFlight = 256
)

var unlimited = engine.Limit{Items: engine.Unlimited, Bytes: engine.Unlimited}

// forAnswers fills in the defaults that differ where each caller hears of a failure.
func (s Settings) forAnswers() Settings {
	if s.Retry.IsZero() {
		s.Retry.Attempts = 1
	}
	s.FailurePolicy = cmp.Or(s.FailurePolicy, engine.Discard)
	return s
}

// resolve checks s and returns the engine's settings for it and h.
func resolve[K comparable, T any](s Settings, h *Hooks[K, T]) (cfg engine.Config[K, T], err error) {
	sized := h.SizeOf != nil
	if cfg.Retry, err = s.Retry.Resolve(); err != nil {
		return cfg, fmt.Errorf("sheaf: Retry.%w", err)
	}
	if err := s.validate(sized); err != nil {
		return cfg, err
	}
	cfg.Sized, cfg.DropHook, cfg.Reuse = sized, h.OnDrop != nil, s.ReuseBatches
	cfg.MaxWait, cfg.Watchdog = s.MaxWait, s.Timeout == 0
	cfg.Overflow, cfg.OnFailure = s.Overflow, cmp.Or(s.FailurePolicy, engine.Keep)

	cfg.Batch = engine.Limit{Items: cmp.Or(s.MaxSize, defaultMaxSize), Bytes: cmp.Or(s.MaxBytes, engine.Unlimited)}
	usual := engine.Limit{Items: defaultMaxQueued, Bytes: engine.Unlimited}
	if cfg.Batch.Items <= engine.Unlimited/4 {
		usual.Items = max(usual.Items, 4*cfg.Batch.Items)
	}
	if sized {
		usual.Bytes = defaultMaxQueuedBytes
	}
	cfg.Backlog = engine.Limit{Items: cmp.Or(s.MaxQueued, usual.Items), Bytes: cmp.Or(s.MaxQueuedBytes, usual.Bytes)}
	cfg.Lane, cfg.Slots, cfg.MaxSlots = unlimited, cmp.Or(s.MaxInFlight, 1), cmp.Or(s.MaxInFlight, 1)

	if h.Blame != nil {
		cfg.Keyed, cfg.Blame = true, h.Blame
		cfg.Slots, cfg.MaxSlots = cmp.Or(s.MaxInFlight, defaultKeyedInFlight), cmp.Or(s.MaxInFlight, mostKeyedInFlight)
		items, itemsErr := keyShare("MaxQueued", s.MaxQueuedPerKey, cfg.Backlog.Items, cfg.Batch.Items)
		bytes, bytesErr := keyShare("MaxQueuedBytes", s.MaxQueuedBytesPerKey, cfg.Backlog.Bytes, s.MaxBytes)
		if err := cmp.Or(itemsErr, bytesErr); err != nil {
			return cfg, err
		}
		cfg.Lane = engine.Limit{Items: items, Bytes: bytes}
	}
	if cfg.Overflow != engine.Block && cfg.Backlog == unlimited && cfg.Lane == unlimited {
		return cfg, errors.New("sheaf: Overflow would never shed, since MaxQueued is Unlimited")
	}
	cfg.Spares = usual.Items/cfg.Batch.Items + min(cfg.Slots, 1024) + 2
	return cfg, nil
}

func (s Settings) validate(sized bool) error {
	if err := cmp.Or(
		notNegative("MaxSize", s.MaxSize),
		notNegative("MaxWait", s.MaxWait),
		notNegative("MaxBytes", s.MaxBytes),
		notNegative("MaxQueued", s.MaxQueued),
		notNegative("MaxQueuedBytes", s.MaxQueuedBytes),
		notNegative("MaxQueuedPerKey", s.MaxQueuedPerKey),
		notNegative("MaxQueuedBytesPerKey", s.MaxQueuedBytesPerKey),
		notNegative("MaxInFlight", s.MaxInFlight),
		notNegative("Timeout", s.Timeout),
	); err != nil {
		return err
	}
	limits := func(bytes int) bool { return bytes != 0 && bytes != engine.Unlimited }
	switch {
	case !sized && s.MaxBytes != 0:
		return errors.New("sheaf: MaxBytes needs SizeOf")
	case !sized && limits(s.MaxQueuedBytes):
		return errors.New("sheaf: MaxQueuedBytes needs SizeOf")
	case !sized && limits(s.MaxQueuedBytesPerKey):
		return errors.New("sheaf: MaxQueuedBytesPerKey needs SizeOf")
	case s.Overflow < engine.Block || s.Overflow > engine.DropNewest:
		return fmt.Errorf("sheaf: Overflow is %d, not Block, DropOldest or DropNewest", s.Overflow)
	case s.FailurePolicy < 0 || s.FailurePolicy > engine.Halt:
		return fmt.Errorf("sheaf: FailurePolicy is %d, not Keep, Discard or Halt", s.FailurePolicy)
	case s.FailurePolicy == 0 && s.Retry.Attempts != 0:
		return errors.New("sheaf: Retry.Attempts needs a FailurePolicy to say what follows the last attempt")
	}
	return nil
}

func notNegative[N int | time.Duration](field string, value N) error {
	if value < 0 {
		return fmt.Errorf("sheaf: %s is negative: %v", field, value)
	}
	return nil
}

// keyShare returns how much of the shared limit in the named field one key may use.
func keyShare(field string, asked, shared, batch int) (int, error) {
	switch {
	case asked > shared && asked != engine.Unlimited:
		return 0, fmt.Errorf("sheaf: %sPerKey (%d) is more than %s (%d)", field, asked, field, shared)
	case asked != 0:
		return asked, nil
	case shared == engine.Unlimited:
		return engine.Unlimited, nil
	case batch == engine.Unlimited:
		batch = 0
	}
	return max(shared/10, min(batch, shared/2), 1), nil
}
