package otelsheaf_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/otelsheaf"
)

// BenchmarkObservedAdd has providers that do nothing, so that it times Sheaf and not an SDK.
func BenchmarkObservedAdd(b *testing.B) {
	for _, size := range []int{7, 100} {
		b.Run(fmt.Sprint("size=", size), func(b *testing.B) {
			observer, err := otelsheaf.New("bench", otelsheaf.Config{
				MeterProvider: metricnoop.NewMeterProvider(), TracerProvider: tracenoop.NewTracerProvider(),
			})
			if err != nil {
				b.Fatal(err)
			}
			ctx, handled := context.Background(), 0
			buf, err := sheaf.New(func(_ context.Context, batch []int) error {
				handled += len(batch)
				return nil
			}, sheaf.Config[int]{MaxSize: size, MaxWait: 10 * time.Millisecond, Observer: observer})
			if err != nil {
				b.Fatal(err)
			}
			b.ResetTimer()
			for i := range b.N {
				if err := buf.Add(ctx, i); err != nil {
					b.Fatal(err)
				}
			}
			if err := buf.Close(ctx); err != nil || handled != b.N {
				b.Fatalf("%d of %d items were handled, with the error %v", handled, b.N, err)
			}
		})
	}
}
