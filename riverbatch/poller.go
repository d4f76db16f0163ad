package riverbatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
)

// A poller looks at the jobs that handles are waiting for. It is a batcher
// whose MaxWait is the interval, so all of them share one query, and it costs
// nothing while nobody waits.
type poller struct {
	client Client
	looks  *sheaf.Batcher[*watchedJob, *sighting]
}

func newPoller(client Client, interval time.Duration) (*poller, error) {
	p := &poller{client: client}
	var err error
	p.looks, err = sheaf.NewBatcher(p.look, sheaf.Config[*watchedJob]{
		MaxSize: sheaf.Unlimited, MaxWait: interval, MaxQueued: sheaf.Unlimited, Timeout: defaultTimeout,
	})
	return p, err
}

// A sighting is what one look showed of a job.
type sighting struct {
	answers []answer // nil if there was no news
	err     error    // why there never will be any
}

// roll is how often a look also fetches jobs with no news, to notice any that
// have been deleted. Rows come with their payloads, so it is not done each time.
const roll = 2 * time.Second

func (p *poller) look(ctx context.Context, jobs []*watchedJob) ([]*sighting, error) {
	everyone := false
	for _, job := range jobs {
		job.present = cmp.Or(job.present, time.Now())
		everyone = everyone || time.Since(job.present) >= roll
	}
	rows := make(map[int64]*rivertype.JobRow)
	for some := range slices.Chunk(jobs, maxPage) {
		ids := make([]int64, len(some))
		for i, job := range some {
			ids[i] = job.id
		}
		query := river.NewJobListParams().IDs(ids...).First(len(ids))
		if !everyone {
			query = query.Where("(finalized_at IS NOT NULL OR metadata -> 'output' IS NOT NULL)")
		}
		found, err := p.client.JobList(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, row := range found.Jobs {
			rows[row.ID] = row
		}
	}
	sightings := make([]*sighting, len(jobs))
	for i, job := range jobs {
		switch row := rows[job.id]; {
		case row != nil:
			sightings[i], job.present = sight(row, job.items), time.Now()
		case everyone:
			sightings[i] = &sighting{err: fmt.Errorf("%w: %d", ErrJobGone, job.id)}
		default:
			sightings[i] = new(sighting)
		}
	}
	return sightings, nil
}

func sight(row *rivertype.JobRow, items int) *sighting {
	answers, err := answersOf(row, items)
	if row.FinalizedAt != nil {
		ending := "the job was " + string(row.State)
		if n := len(row.Errors); n > 0 {
			ending += ": " + row.Errors[n-1].Error
		}
		for i, a := range answers {
			if !a.settled() {
				answers[i] = answer{Error: cmp.Or(a.Error, ending), Final: true}
			}
		}
	}
	return &sighting{answers, err}
}

// A watchedJob is shared by the handles of one job, so that they ask for one look.
type watchedJob struct {
	poller  *poller
	id      int64
	items   int
	present time.Time // when it was last known to exist; only the poller uses it

	mu      sync.Mutex
	answers []answer                 // the latest seen
	look    *sheaf.Result[*sighting] // asked for, and not yet taken in
	looked  bool
}

// await returns the settled answer to an item.
func (j *watchedJob) await(ctx context.Context, index int) (answer, error) {
	var outage error
	for {
		a, look, err := j.answerOrLook(index)
		if look == nil {
			return a, err
		}
		s, err := look.Wait(ctx)
		if err != nil && ctx.Err() != nil {
			return answer{}, errors.Join(sheaf.ErrInDoubt, ctx.Err(), outage)
		}
		j.takeIn(look, s)
		if outage = err; s != nil && s.err != nil {
			return answer{}, s.err
		}
	}
}

// answerOrLook returns an item's answer if it is settled, and otherwise the
// look to wait for.
func (j *watchedJob) answerOrLook(index int) (answer, *sheaf.Result[*sighting], error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.answers != nil && j.answers[index].settled() {
		return j.answers[index], nil, nil
	}
	if j.look == nil {
		look, err := j.poller.looks.TrySubmit(j)
		if err != nil {
			return answer{}, nil, err
		}
		if j.look = &look; !j.looked {
			j.looked = true
			j.poller.looks.Hurry() // The job may have been done long ago.
		}
	}
	return answer{}, j.look, nil
}

func (j *watchedJob) takeIn(look *sheaf.Result[*sighting], s *sighting) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.look != look {
		return
	}
	if j.look = nil; s != nil && s.answers != nil {
		j.answers = s.answers
	}
}
