package riverbatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/shell"
)

// CoalescerConfig holds the settings of a [Coalescer]. The zero value is ready
// to use.
type CoalescerConfig struct {
	Config

	// MaxBytes bounds a job's payload, as JSON. Zero means 1 MiB.
	MaxBytes int

	// InsertOpts apply to every job, ahead of the item type's own. They cannot
	// have UniqueOpts.
	InsertOpts river.InsertOpts

	// PollInterval is the time between queries while handles wait for answers.
	// Zero means 100 ms.
	PollInterval time.Duration
}

const (
	defaultMaxBytes     = 1 << 20
	defaultPollInterval = 100 * time.Millisecond
)

// A Coalescer gathers items of one kind into jobs, for a [Worker] with the same
// type arguments, in this process or another. Items and answers travel as JSON.
type Coalescer[In river.JobArgs, Out any] struct {
	batcher  *sheaf.Batcher[*item[In], placement]
	inserter inserter
	poller   *poller
	opts     river.InsertOpts
}

type item[In river.JobArgs] struct {
	shell.Unattended
	value   In
	encoded []byte

	job *entry // on the first item of a batch, since a doubt must outlast its attempt
}

// A placement says where an item went.
type placement struct {
	job   *watchedJob
	index int
}

// NewCoalescer returns a coalescer over client. It does not use the database yet.
func NewCoalescer[In river.JobArgs, Out any](client Client, cfg CoalescerConfig) (*Coalescer[In, Out], error) {
	table, err := tableOf(client)
	if err != nil {
		return nil, err
	}
	switch {
	case reflect.TypeFor[In]().Kind() == reflect.Interface:
		return nil, errors.New("riverbatch: the item type is an interface, so it has no one kind")
	case cfg.MaxBytes != 0 && cfg.MaxBytes <= envelopeBytes:
		return nil, fmt.Errorf("riverbatch: MaxBytes is %d, and an empty payload takes %d", cfg.MaxBytes, envelopeBytes)
	case cfg.PollInterval < 0:
		return nil, fmt.Errorf("riverbatch: PollInterval is negative: %v", cfg.PollInterval)
	case !reflect.ValueOf(cfg.InsertOpts.UniqueOpts).IsZero():
		return nil, errors.New("riverbatch: InsertOpts.UniqueOpts would skip whole lists of other items")
	}
	model, err := newEntry(Args[In]{}, &cfg.InsertOpts)
	if err != nil {
		return nil, err
	}
	if (&rivertype.JobRow{Metadata: model.opts.Metadata}).Output() != nil {
		return nil, errors.New(`riverbatch: InsertOpts.Metadata has the key "output", which is where the answers go`)
	}
	c := &Coalescer[In, Out]{inserter: inserter{table: table}, opts: model.opts}
	if c.poller, err = newPoller(client, cmp.Or(cfg.PollInterval, defaultPollInterval)); err != nil {
		return nil, err
	}
	settings := batching(cfg.Config, c.asJob)
	settings.MaxBytes = cmp.Or(cfg.MaxBytes, defaultMaxBytes) - envelopeBytes + len(",")
	settings.SizeOf = func(it *item[In]) int { return len(it.encoded) + len(",") }
	if c.batcher, err = sheaf.NewBatcher(c.enqueue, settings); err != nil {
		return nil, err
	}
	return c, nil
}

// Add encodes an item and accepts it for a later job. The context bounds only
// the wait for room. An item too large for a job gets sheaf.ErrTooLarge.
func (c *Coalescer[In, Out]) Add(ctx context.Context, value In) (Handle[Out], error) {
	it := &item[In]{value: value}
	var err error
	if it.encoded, err = encodeItem(value); err != nil {
		return Handle[Out]{}, fmt.Errorf("riverbatch: encoding the item: %w", err)
	}
	placed, err := c.batcher.Submit(ctx, it)
	return Handle[Out]{placed}, err
}

func (c *Coalescer[In, Out]) enqueue(ctx context.Context, items []*item[In]) ([]placement, error) {
	first := items[0]
	if first.job == nil || first.job.doubt == nil {
		list := []byte{'['}
		for _, it := range items {
			list = append(append(list, it.encoded...), ',')
		}
		list[len(list)-1] = ']'
		first.job = &entry{args: Args[In]{formatVersion, list}, opts: c.opts}
	}
	results, err := c.inserter.insert(ctx, []*entry{first.job})
	if err != nil {
		return nil, err
	}
	job := c.poller.watch(results[0].Job.ID, len(items))
	placements := make([]placement, len(items))
	for i := range placements {
		placements[i] = placement{job, i}
	}
	return placements, nil
}

func (it *item[In]) export() In { return it.value }

func (c *Coalescer[In, Out]) asJob(it *item[In]) river.InsertManyParams {
	opts := cloneOpts(c.opts)
	return river.InsertManyParams{Args: it.value, InsertOpts: &opts}
}

// Flush is like [sheaf.Buffer.Flush]: it waits for the inserts, not for the
// work. Its error is a *sheaf.UndeliveredError[In].
func (c *Coalescer[In, Out]) Flush(ctx context.Context) error {
	return handBack(c.batcher.Flush(ctx), (*item[In]).export)
}

// Close is like [sheaf.Buffer.Close]. Its error hands back the items that are
// left, in a *sheaf.UndeliveredError[In]. Handles go on working afterwards.
func (c *Coalescer[In, Out]) Close(ctx context.Context) error {
	return handBack(c.batcher.Close(ctx), (*item[In]).export)
}

// Stats returns the accounts, in which an item is delivered once it is in a job.
func (c *Coalescer[In, Out]) Stats() sheaf.Stats { return c.batcher.Stats() }
