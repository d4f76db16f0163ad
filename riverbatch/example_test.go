package riverbatch_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/riverbatch"
)

// riverClient stands for your *river.Client. The program in examples/jobs makes one.
var riverClient riverbatch.Client

type welcomeArgs struct {
	To string `json:"to"`
}

func (welcomeArgs) Kind() string { return "welcome" }

func ExampleBatcher() {
	ctx := context.Background()
	jobs, err := riverbatch.New(riverClient, riverbatch.Config{})
	if err != nil {
		log.Fatal(err)
	}

	// Add does not wait for the insert, and its handle may be ignored.
	if _, err := jobs.Add(ctx, welcomeArgs{To: "sales@example.com"}, &river.InsertOpts{Priority: 2}); err != nil {
		log.Fatal(err)
	}

	// Insert waits, and takes the earlier job along.
	inserted, err := jobs.Insert(ctx, welcomeArgs{To: "support@example.com"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(inserted.Job.ID, inserted.UniqueSkippedAsDuplicate)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := jobs.Close(ctx); err != nil {
		log.Print(err)
	}
}

type wordCountArgs struct {
	Text string `json:"text"`
}

func (wordCountArgs) Kind() string { return "word_count" }

func ExampleCoalescer() {
	// Where the jobs are worked, for river.Config.Workers:
	workers := river.NewWorkers()
	river.AddWorker(workers, riverbatch.NewWorker(func(_ context.Context, items []wordCountArgs) ([]int, error) {
		counts := make([]int, len(items))
		for i, item := range items {
			counts[i] = len(strings.Fields(item.Text))
		}
		return counts, nil
	}))

	// Where the items arise, in that process or another:
	ctx := context.Background()
	counter, err := riverbatch.NewCoalescer[wordCountArgs, int](riverClient, riverbatch.CoalescerConfig{})
	if err != nil {
		log.Fatal(err)
	}
	handle, err := counter.Add(ctx, wordCountArgs{Text: "many items in one job"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(handle.Wait(ctx))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := counter.Close(ctx); err != nil {
		log.Print(err)
	}
}

// A sheaf.Batcher is enough to batch the enqueues of any queue with a bulk call.
func Example_otherQueue() {
	ctx := context.Background()
	enqueueMany := func(_ context.Context, jobs []string) (ids []int, err error) {
		fmt.Println("one call for", jobs)
		for i := range jobs {
			ids = append(ids, i+1)
		}
		return ids, nil
	}

	jobs, err := sheaf.NewBatcher(enqueueMany, sheaf.Config[string]{
		MaxWait:       500 * time.Millisecond,
		FailurePolicy: sheaf.Keep, // hold the jobs while the queue is down
	})
	if err != nil {
		log.Fatal(err)
	}
	handles, err := jobs.SubmitAll(ctx, "resize", "notify")
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := jobs.Close(ctx); err != nil {
		log.Print(err)
	}
	fmt.Println(handles[1].Wait(ctx)) // the ID of "notify"
	// Output:
	// one call for [resize notify]
	// 2 <nil>
}
