package pace_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/sheaf/sheaf/pace"
)

func ExampleDebounce() {
	save := pace.Debounce(time.Second, func() { fmt.Println("saved") })
	for range 100 {
		save.Call()
	}

	// Close runs the pending call without waiting out the second.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := save.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output: saved
}

func ExampleDebouncer() {
	search, err := pace.NewDebouncer(func(query string) []string {
		fmt.Println("searching for", query)
		return strings.Fields(query)
	}, pace.DebounceConfig{Wait: time.Second, MaxWait: 5 * time.Second})
	if err != nil {
		log.Fatal(err)
	}

	for _, typed := range []string{"r", "red", "red fox"} {
		search.Call(typed)
	}
	fmt.Println(search.Flush()) // the user pressed Enter
	// Output:
	// searching for red fox
	// [red fox]
}

func ExampleThrottler() {
	progress, err := pace.NewThrottler(func(percent int) int {
		fmt.Printf("%d%%\n", percent)
		return percent
	}, pace.ThrottleConfig{Interval: time.Second})
	if err != nil {
		log.Fatal(err)
	}

	for percent := range 101 {
		progress.Call(percent)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := progress.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// 0%
	// 100%
}
