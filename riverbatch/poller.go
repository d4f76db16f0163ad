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
	client   Client
	interval time.Duration
	looks    *sheaf.Batcher[*watchedJob, *sighting]
}

func newPoller(client Client, interval time.Duration) (*poller, error) {
	p := &poller{client: client, interval: interval}
	var err error
	p.looks, err = sheaf.NewBatcher(p.look, sheaf.Config[*watchedJob]{
		MaxSize: sheaf.Unlimited, MaxWait: interval, MaxQueued: sheaf.Unlimited, Timeout: defaultTimeout,
	})
	return p, err
}

// watch returns what the handles of a job that was just inserted will share.
func (p *poller) watch(id int64, items int) *watchedJob {
	now := time.Now()
	return &watchedJob{poller: p, id: id, items: items, present: now, inserted: now}
}

// A sighting is what one look showed of a job.
type sighting struct {
	answers []answer // nil if there was no news
	err     error    // why there never will be any
}

const maxPage = 10_000 // River's limit

// roll is how often a look also fetches jobs with no news, to notice any that
// have been deleted. Rows come with their payloads, so it is not done each time.
const roll = 2 * time.Second

func (p *poller) look(ctx context.Context, jobs []*watchedJob) ([]*sighting, error) {
	everyone := slices.ContainsFunc(jobs, func(job *watchedJob) bool { return time.Since(job.present) >= roll })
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
		var last string
		if n := len(row.Errors); n > 0 {
			last = row.Errors[n-1].Error
		}
		for i, a := range answers {
			if !a.settled() {
				why := cmp.Or(a.Error, last, "the item was not worked")
				answers[i] = answer{Error: fmt.Sprintf("the job was %s: %s", row.State, why), Final: true}
			}
		}
	}
	return &sighting{answers, err}
}

// A watchedJob is shared by the handles of one job, so that they ask for one look.
type watchedJob struct {
	poller   *poller
	id       int64
	items    int
	inserted time.Time // by this process's clock
	present  time.Time // when it was last known to exist; only the poller uses it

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
		if j.look = &look; !j.looked && time.Since(j.inserted) >= j.poller.interval {
			j.poller.looks.Hurry() // The job may have been done long ago.
		}
		j.looked = true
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
