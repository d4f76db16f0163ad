package otelsheaf_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/otelsheaf"
)

func Example() {
	observer, err := otelsheaf.New("events", otelsheaf.Config{}) // the global providers
	if err != nil {
		log.Fatal(err)
	}
	events, err := sheaf.New(func(_ context.Context, batch []string) error {
		fmt.Println(batch) // inside the span "send events"
		return nil
	}, sheaf.Config[string]{Observer: observer})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	if err := events.AddAll(ctx, "login", "logout"); err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := events.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output: [login logout]
}
