package backoff_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sheaf/sheaf/backoff"
)

func ExampleDo() {
	calls := 0
	policy := backoff.Policy{Attempts: 4, Initial: time.Millisecond}
	reply, err := backoff.Do(context.Background(), policy, func(context.Context) (string, error) {
		if calls++; calls < 3 {
			return "", errors.New("connection refused")
		}
		return "pong", nil
	})
	fmt.Println(reply, err, calls)
	// Output: pong <nil> 3
}

func ExamplePermanent() {
	errNoTable := errors.New("no such table")
	calls := 0
	_, err := backoff.Do(context.Background(), backoff.Policy{}, func(context.Context) (int, error) {
		calls++
		return 0, backoff.Permanent(errNoTable)
	})
	fmt.Println(errors.Is(err, errNoTable), calls)
	// Output: true 1
}

func ExampleRetryAfter() {
	opens := time.Now().Add(20 * time.Millisecond)
	policy := backoff.Policy{Attempts: 2, Initial: time.Millisecond}
	reply, err := backoff.Do(context.Background(), policy, func(context.Context) (string, error) {
		if wait := time.Until(opens); wait > 0 {
			return "", backoff.RetryAfter(wait, errors.New("too many requests"))
		}
		return "accepted", nil
	})
	fmt.Println(reply, err)
	// Output: accepted <nil>
}
