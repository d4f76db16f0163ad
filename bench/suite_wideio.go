package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	bolt "go.etcd.io/bbolt"

	"github.com/sheaf/sheaf/riverbatch"
	"github.com/sheaf/sheaf/spool"
	"github.com/sheaf/sheaf/stream"
)

func init() {
	register(suite{
		name: "wideio",
		about: "The stores, River, the spool and the command, in shapes that their own suites do not use, " +
			"with a usual number of items and with ten times as many. In a flaky row every other attempt fails.",
		columns: trialColumns,
		rows:    slices.Concat(storeTrials(), riverTrials(), spoolTrials(), commandTrials()),
	})
}

// A flake fails every other call, beginning with the first.
type flake struct{ calls atomic.Int64 }

func (f *flake) next() error {
	if f.calls.Add(1)%2 == 1 {
		return errDown
	}
	return nil
}

// A flakyStore loses the reply to every other append, so each is sent twice.
type flakyStore struct {
	stream.Store
	flake
}

func (s *flakyStore) Append(ctx context.Context, name string, a stream.Append) (int64, error) {
	last, err := s.Store.Append(ctx, name, a)
	return last, errors.Join(err, s.next())
}

func flaky(run storeRun) storeRun {
	return func(ctx context.Context, store stream.Store, n int) (figures, error) {
		return run(ctx, &flakyStore{Store: store}, n)
	}
}

func inRedis(packed bool) func(storeRun) runner {
	return func(run storeRun) runner {
		return onRedis(packed, func(ctx context.Context, site redisSite, n int) (figures, error) { return run(ctx, site.store, n) })
	}
}

func inNATS(run storeRun) runner {
	return onNATS(func(ctx context.Context, site natsSite, n int) (figures, error) { return run(ctx, site.store, n) })
}

func storeTrials() []row {
	small := publishing[[]byte]{letters(24), stream.Bytes, 7, 3}
	large := publishing[[]byte]{letters(1024), stream.Bytes, oddSize, 200}
	pipelines := func(record []byte) contender { return rival("pipelines", redisWrites(record, false, redisPipelines)) }
	async := func(record []byte) contender {
		return rival("PublishAsync", natsWrites(record, natsPlain(natsPublishAsync)))
	}
	pages := rival("XRANGE", redisReads(large.value, false, redisPages))
	var rows []row
	for _, s := range []struct {
		name   string
		in     func(storeRun) runner
		writer func(record []byte) contender
		reader contender
	}{
		{"Redis", inRedis(false), pipelines, pages},
		{"Redis packed", inRedis(true), pipelines, pages},
		{"NATS", inNATS, async, rival("OrderedConsumer", natsReads(large.value, natsPlain(natsPublishAsync)))},
	} {
		rows = append(rows,
			trial(small.name(s.name+" 24 bytes"), 500, s.in(small.push), floor("Append", s.in(small.appendBare))),
			trial(large.name(s.name+" 1 KiB"), 1500, s.in(large.push), floor("Append", s.in(large.appendBare)), s.writer(large.value)),
			trial(large.name(s.name+" 1 KiB, flaky"), 1500, s.in(flaky(large.push))),
			trial(s.name+" Read 1 KiB", 1500, s.in(large.thenRead(readAll)), s.reader),
		)
	}
	return rows
}

func riverTrials() []row {
	return once([]row{
		trial("River Add size=7 producers=3", 300, jobInserts(riverAdds(7, 3)), floor("InsertMany", jobInserts(insertManyOf(7)))),
		trial("River Add size=333 producers=200", 1000, jobInserts(riverAdds(oddSize, 200)), floor("InsertMany", jobInserts(insertManyOf(oddSize)))),
		trial("River Add size=333 producers=200, flaky", 1000, jobInserts(riverAdds(oddSize, 200), new(flakyInserts))),
	})
}

// flakyInserts fails every other insert of a batch before it reaches the database.
type flakyInserts struct {
	river.MiddlewareDefaults
	flake
}

func (f *flakyInserts) InsertMany(ctx context.Context, jobs []*rivertype.JobInsertParams,
	insert func(context.Context) ([]*rivertype.JobInsertResult, error),
) ([]*rivertype.JobInsertResult, error) {
	if len(jobs) > 1 && f.next() != nil { // the warm-up inserts single jobs
		return nil, &net.OpError{Op: "dial", Err: errDown}
	}
	return insert(ctx)
}

func riverAdds(size, producers int) enqueuer {
	return func(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
		b, err := riverbatch.New(client, riverbatch.Config{MaxSize: size, Retry: promptly})
		must(err)
		start, err := produceJobs(ctx, producers, n, withoutOpts(b.Add))
		return start, errors.Join(err, b.Close(ctx))
	}
}

func spoolTrials() []row {
	sized := func(size int) spool.Config[string] {
		return raw(spool.Config[string]{MaxSize: size, MaxWait: maxWait, Retry: outlasting})
	}
	var rows []row
	for _, shape := range []struct {
		spoolLoad
		size, usual int
	}{
		{spoolLoad{bytes: 24, producers: 3, group: 1}, 7, 90},
		{spoolLoad{bytes: 1024, producers: 200, group: 1}, oddSize, 1000},
		{spoolLoad{bytes: 1024, producers: 200, group: 1, flaky: true}, oddSize, 1000},
		{spoolLoad{bytes: 24, producers: 3, group: 5000}, 25_000, 30_000},
		{spoolLoad{bytes: 24, producers: 3, group: 100}, 7, 600},
	} {
		name := fmt.Sprintf("Spool %d bytes group=%d size=%d producers=%d", shape.bytes, shape.group, shape.size, shape.producers)
		if shape.flaky {
			name += ", flaky"
		}
		// At best, one commit holds a group from every producer.
		commits := spoolLoad{bytes: shape.bytes, producers: 1, group: shape.group * shape.producers}
		rows = append(rows, trial(name, shape.usual, shape.spooled(sized(shape.size)), floor("DB.Update", commits.boltWrites((*bolt.DB).Update))))
	}
	return rows
}

func commandTrials() []row {
	count := []string{"sh", "-c", "echo $#", "sh"}
	args := func(size, parallel, usual int) row {
		n, p := strconv.Itoa(size), strconv.Itoa(parallel)
		return trial(fmt.Sprintf("Command args size=%d parallel=%d", size, parallel), usual,
			shellTool{"sheaf", "-size", n, "-parallel", p, "-args"}.with(count...).run,
			rival("xargs", shellTool{"xargs", "-n", n, "-P", p}.with(count...).run))
	}
	// The command runs in a new directory, where a file marks every other run.
	flakyCount := "if [ -s failed ]; then : >failed; wc -l; else echo >failed; exit 1; fi"
	return once([]row{
		args(7, 3, 280),
		args(oddSize, 17, 15_000),
		trial("Command stdin size=25000 parallel=3", 200_000, shellTool{"sheaf", "-size", "25000", "-parallel", "3", "wc", "-l"}.run,
			rival("parallel", shellTool{"parallel", "--pipe", "-N", "25000", "-j", "3", "wc", "-l"}.run)),
		trial("Command stdin size=25000, spooled", 50_000, shellTool{"sheaf", "-size", "25000", "-spool", "spool", "wc", "-l"}.run),
		trial("Command stdin size=25000, flaky", 25_000, shellTool{"sheaf", "-size", "25000", "-attempts", "2", "sh", "-c", flakyCount}.run),
	})
}

// once is for rows that are slow to set up: a run makes a Postgres cluster, or builds the command.
func once(rows []row) []row {
	for i := range rows {
		rows[i].runs = 1
	}
	return rows
}
