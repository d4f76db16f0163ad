package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"
)

// sampleSize bounds the lines that are shipped one by one, which is slow.
const sampleSize = 5000

// compare ships the file that args name in both ways, and writes what each cost.
func compare(ctx context.Context, out io.Writer, args []string) error {
	path, err := chooseFile(args)
	if err != nil {
		return err
	}
	lines, err := readLines(path)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Shipping %s from %d goroutines.\n", path, producers)
	fmt.Fprintf(out, "The server takes %v a request, and fails one in %d.\n\n", latency, failEvery)

	sample := lines[:min(len(lines), sampleSize)]
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tlines\trequests\tfailed\ttime\tlines/s")
	if err := trial(ctx, table, "in batches", shipInBatches, lines); err != nil {
		return err
	}
	if err := trial(ctx, table, "one request per line", shipOneByOne, sample); err != nil {
		return err
	}
	if err := table.Flush(); err != nil {
		return err
	}

	fmt.Fprintln(out)
	if len(sample) < len(lines) {
		fmt.Fprintf(out, "To save time, one request per line ran on a sample: the first %d lines.\n", len(sample))
	}
	fmt.Fprintln(out, "The server verified that every line arrived once, byte for byte.")
	return nil
}

// trial ships lines to a new server, has it verify them, and writes a row of the table.
func trial(ctx context.Context, table io.Writer, name string, ship func(context.Context, postFunc, []line) error, lines []line) error {
	srv := startServer()
	defer srv.Close()

	start := time.Now()
	err := ship(ctx, srv.post, lines)
	took := time.Since(start)
	if err == nil {
		err = srv.verify(lines)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%v\t%.0f\n", name, len(lines), srv.requests.Load(), srv.failed.Load(),
		took.Round(time.Millisecond), float64(len(lines))/took.Seconds())
	return nil
}
